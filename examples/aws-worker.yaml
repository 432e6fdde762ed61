# Nodes for the cluster of aws.yaml. With `trowel serve --sandbox` running:
#
#   trowel reconcile -f examples/aws.yaml examples/aws-worker.yaml
#   trowel delete -f examples/aws.yaml examples/aws-worker.yaml
#
# In a seed, gardenlet copies the Infrastructure's status.providerStatus into the Worker's
# spec.infrastructureProviderStatus. Here the command line does.
apiVersion: v1
kind: Secret
metadata:
  name: user-data
  namespace: shoot--dev--aws
stringData:
  cloud_config: |
    #!/bin/sh
    echo "A real one would start gardener-node-agent."
---
apiVersion: extensions.gardener.cloud/v1alpha1
kind: Worker
metadata:
  name: demo
  namespace: shoot--dev--aws
  annotations:
    gardener.cloud/operation: reconcile
spec:
  type: aws
  region: eu-central-1
  secretRef:
    name: cloudprovider
    namespace: shoot--dev--aws
  pools:
    - name: cpu
      machineType: m5.large
      machineImage: {name: gardenlinux, version: 1877.3.0}
      kubernetesVersion: 1.34.2
      # gardenlet gives it a new name whenever the pool's nodes must be replaced.
      nodeAgentSecretName: gardener-node-agent-cpu-0bd2479bcffd760f
      userDataSecretRef: {name: user-data, key: cloud_config}
      zones: [eu-central-1a, eu-central-1b]
      minimum: 3
      maximum: 6
      maxSurge: 50%
      maxUnavailable: 0
      volume: {size: 50Gi, type: gp3}
    - name: db
      machineType: m5.xlarge
      machineImage: {name: gardenlinux, version: 1877.3.0}
      kubernetesVersion: 1.34.2
      nodeAgentSecretName: gardener-node-agent-db-a89e412d350c69ee
      userDataSecretRef: {name: user-data, key: cloud_config}
      zones: [eu-central-1a]
      minimum: 2
      maximum: 2
      maxSurge: 1
      maxUnavailable: 0
      volume: {size: 50Gi, type: gp3}
      dataVolumes:
        - {name: data, size: 200Gi, type: gp3}
      taints:
        - {key: dedicated, value: db, effect: NoSchedule}
      providerConfig:
        apiVersion: aws.provider.extensions.gardener.cloud/v1alpha1
        kind: WorkerConfig
        dataVolumes:
          - {name: data, iops: 6000, throughput: 250}
