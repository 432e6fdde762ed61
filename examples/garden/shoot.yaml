# The Shoot from which gardenlet would make examples/openstack.yaml and examples/openstack-worker.yaml.
# Change something in it, and ask a seed that has this cluster what would follow:
#
#   trowel plan -n shoot--dev--demo -f examples/garden/shoot.yaml
apiVersion: core.gardener.cloud/v1beta1
kind: Shoot
metadata:
  name: demo
  namespace: garden-dev
spec:
  cloudProfile: {name: sandbox}
  region: RegionOne
  kubernetes:
    version: 1.34.2
  maintenance:
    autoUpdate: {kubernetesVersion: false, machineImageVersion: false}
  provider:
    type: openstack
    infrastructureConfig:
      apiVersion: openstack.provider.extensions.gardener.cloud/v1alpha1
      kind: InfrastructureConfig
      floatingPoolName: public
      networks:
        workers: 10.250.0.0/19
    workers:
      - name: cpu
        machine:
          type: m1.small
          image: {name: gardenlinux, version: 1877.3.0}
        zones: [zone-a, zone-b]
        minimum: 3
        maximum: 6
        maxSurge: 50%
      - name: db
        machine:
          type: m1.large
          image: {name: gardenlinux, version: 1877.3.0}
        zones: [zone-a]
        minimum: 2
        maximum: 2
        volume: {size: 100Gi}
        taints:
          - {key: dedicated, value: db, effect: NoSchedule}
        providerConfig:
          apiVersion: openstack.provider.extensions.gardener.cloud/v1alpha1
          kind: WorkerConfig
          serverGroup: {policy: anti-affinity}
