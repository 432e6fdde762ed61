# A new Cluster in the default VPC. Use it with seed.yaml.
# Fill a field in to use a resource of your own. It may get a tag or a policy, and is never deleted.
apiVersion: kubermatic.k8c.io/v1
kind: Cluster
metadata:
  name: demo-aws
spec:
  humanReadableName: Demo on AWS
  version: 1.33.5
  exposeStrategy: Tunneling
  clusterNetwork:
    dnsDomain: cluster.local
    proxyMode: ipvs
    pods:
      cidrBlocks: [172.25.0.0/16]
    services:
      cidrBlocks: [10.240.16.0/20]
  cloud:
    dc: aws-frankfurt
    providerName: aws
    aws:
      credentialsReference:
        name: credential-aws-demo-aws
        namespace: kubermatic
      vpcID: ""
      routeTableID: ""
      securityGroupID: ""
      roleARN: ""
      instanceProfileName: ""
---
apiVersion: v1
kind: Secret
metadata:
  name: credential-aws-demo-aws
  namespace: kubermatic
stringData:
  accessKeyId: AKIASANDBOX
  secretAccessKey: sandbox-secret
