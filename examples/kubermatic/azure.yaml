# A new Cluster in a resource group of its own. Use it with seed.yaml.
# Fill a field in to use a resource of your own, which is then left as it is.
apiVersion: kubermatic.k8c.io/v1
kind: Cluster
metadata:
  name: demo-azure
spec:
  humanReadableName: Demo on Azure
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
    dc: azure-amsterdam
    providerName: azure
    azure:
      credentialsReference:
        name: credential-azure-demo-azure
        namespace: kubermatic
      loadBalancerSKU: standard
      resourceGroup: ""
      vnetResourceGroup: ""
      vnet: ""
      subnet: ""
      routeTable: ""
      securityGroup: ""
      availabilitySet: ""
---
apiVersion: v1
kind: Secret
metadata:
  name: credential-azure-demo-azure
  namespace: kubermatic
stringData:
  tenantID: 00000000-0000-0000-0000-00000000000a
  subscriptionID: 00000000-0000-0000-0000-00000000000b
  clientID: 00000000-0000-0000-0000-00000000000c
  clientSecret: sandbox-secret
