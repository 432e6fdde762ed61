# Like openstack.yaml, with dual stack, a floating subnet pattern, SNAT, a share network and no SSH access.
apiVersion: v1
kind: Namespace
metadata:
  name: shoot--dev--dual
---
apiVersion: v1
kind: Secret
metadata:
  name: cloudprovider
  namespace: shoot--dev--dual
stringData:
  domainName: Default
  tenantName: demo
  username: demo
  password: demo-password
---
apiVersion: extensions.gardener.cloud/v1alpha1
kind: Cluster
metadata:
  name: shoot--dev--dual
spec:
  cloudProfile:
    apiVersion: core.gardener.cloud/v1beta1
    kind: CloudProfile
    spec:
      providerConfig:
        apiVersion: openstack.provider.extensions.gardener.cloud/v1alpha1
        kind: CloudProfileConfig
        keystoneURL: http://127.0.0.1:5080/identity/v3
        dnsServers: [192.0.2.53, "2001:db8::53"]
        useSNAT: true
  seed:
    apiVersion: core.gardener.cloud/v1beta1
    kind: Seed
  shoot:
    apiVersion: core.gardener.cloud/v1beta1
    kind: Shoot
    spec:
      networking:
        ipFamilies: [IPv4, IPv6]
        nodes: 10.250.0.0/19
        pods: 100.96.0.0/11
        services: 100.64.0.0/13
---
apiVersion: extensions.gardener.cloud/v1alpha1
kind: Infrastructure
metadata:
  name: dual
  namespace: shoot--dev--dual
  annotations:
    gardener.cloud/operation: reconcile
spec:
  type: openstack
  region: RegionOne
  secretRef:
    name: cloudprovider
    namespace: shoot--dev--dual
  providerConfig:
    apiVersion: openstack.provider.extensions.gardener.cloud/v1alpha1
    kind: InfrastructureConfig
    floatingPoolName: public
    floatingPoolSubnetName: "*-b"
    networks:
      workers: 10.250.0.0/19
      ipv6:
        nodeCIDR: 2001:db8:0:1::/64
        podCIDR: 2001:db8:0:2::/64
        serviceCIDR: 2001:db8:0:3::/64
      shareNetwork:
        enabled: true
