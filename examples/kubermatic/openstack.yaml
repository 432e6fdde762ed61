# A new dual-stack Cluster. Use it with seed.yaml.
# Give two Clusters the same network and subnetID, and they share a router.
apiVersion: kubermatic.k8c.io/v1
kind: Cluster
metadata:
  name: demo-openstack
spec:
  humanReadableName: Demo on OpenStack
  version: 1.33.5
  exposeStrategy: Tunneling
  clusterNetwork:
    dnsDomain: cluster.local
    proxyMode: ipvs
    pods:
      cidrBlocks: [172.25.0.0/16, "fd01::/48"]
    services:
      cidrBlocks: [10.240.16.0/20, "fd02::/120"]
  cloud:
    dc: openstack-sandbox
    providerName: openstack
    openstack:
      credentialsReference:
        name: credential-openstack-demo-openstack
        namespace: kubermatic
      floatingIPPool: public
      nodePortsAllowedIPRanges:
        cidrBlocks: [198.51.100.0/24, "2001:db8::/32"]
      network: ""
      subnetID: ""
      routerID: ""
      securityGroups: ""
---
apiVersion: v1
kind: Secret
metadata:
  name: credential-openstack-demo-openstack
  namespace: kubermatic
stringData:
  domain: Default
  project: demo
  username: demo
  password: demo-password
