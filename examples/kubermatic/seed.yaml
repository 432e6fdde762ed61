# A Seed with one datacenter on each of the simulated clouds. Start `trowel serve --sandbox`, then:
#
#   trowel reconcile -f examples/kubermatic --dry-run
#   trowel reconcile -f examples/kubermatic
#   trowel delete -f examples/kubermatic/seed.yaml examples/kubermatic/azure.yaml
#
# No manifest says where AWS and Azure are. These Clusters have the sandbox's credentials, and those
# are never sent to the real ones.
apiVersion: kubermatic.k8c.io/v1
kind: Seed
metadata:
  name: demo
  namespace: kubermatic
spec:
  kubeconfig:
    name: kubeconfig-demo
    namespace: kubermatic
  datacenters:
    aws-frankfurt:
      spec:
        aws:
          region: eu-central-1
    azure-amsterdam:
      spec:
        azure:
          location: westeurope
    openstack-sandbox:
      spec:
        providerReconciliationInterval: 1h
        openstack:
          authURL: http://127.0.0.1:5080/identity/v3
          region: RegionOne
          dnsServers: [192.0.2.53]
          images: {}
