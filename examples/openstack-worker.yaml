# Nodes for the cluster of openstack.yaml. With `trowel serve --sandbox` running:
#
#   trowel reconcile -f examples/openstack.yaml examples/openstack-worker.yaml
#   trowel delete -f examples/openstack.yaml examples/openstack-worker.yaml
#
# In a seed, gardenlet copies the Infrastructure's status.providerStatus into the Worker's
# spec.infrastructureProviderStatus. Here the command line does.
apiVersion: v1
kind: Secret
metadata:
  name: user-data
  namespace: shoot--dev--demo
stringData:
  cloud_config: |
    #!/bin/sh
    echo "A real one would start gardener-node-agent."
---
apiVersion: extensions.gardener.cloud/v1alpha1
kind: Worker
metadata:
  name: demo
  namespace: shoot--dev--demo
  annotations:
    gardener.cloud/operation: reconcile
spec:
  type: openstack
  region: RegionOne
  secretRef:
    name: cloudprovider
    namespace: shoot--dev--demo
  pools:
    - name: cpu
      machineType: m1.small
      machineImage: {name: gardenlinux, version: 1877.3.0}
      kubernetesVersion: 1.34.2
      # gardenlet gives it a new name whenever the pool's nodes must be replaced.
      nodeAgentSecretName: gardener-node-agent-cpu-56b95483c45b6c9b
      userDataSecretRef: {name: user-data, key: cloud_config}
      zones: [zone-a, zone-b]
      minimum: 3
      maximum: 6
      maxSurge: 50%
      maxUnavailable: 0
    - name: db
      machineType: m1.large
      machineImage: {name: gardenlinux, version: 1877.3.0}
      kubernetesVersion: 1.34.2
      nodeAgentSecretName: gardener-node-agent-db-26a82a811ac83a5a
      userDataSecretRef: {name: user-data, key: cloud_config}
      zones: [zone-a]
      minimum: 2
      maximum: 2
      maxSurge: 1
      maxUnavailable: 0
      volume: {size: 100Gi}
      taints:
        - {key: dedicated, value: db, effect: NoSchedule}
      providerConfig:
        apiVersion: openstack.provider.extensions.gardener.cloud/v1alpha1
        kind: WorkerConfig
        serverGroup: {policy: anti-affinity}
