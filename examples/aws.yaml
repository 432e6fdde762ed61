# A cluster on the sandbox's AWS. With `trowel serve --sandbox` running:
#
#   trowel reconcile -f examples/aws.yaml
#   trowel delete -f examples/aws.yaml
#
# It can also be applied to a cluster that `trowel shim gardener` watches.
apiVersion: v1
kind: Namespace
metadata:
  name: shoot--dev--aws
---
apiVersion: v1
kind: Secret
metadata:
  name: cloudprovider
  namespace: shoot--dev--aws
stringData:
  accessKeyID: AKIASANDBOX
  secretAccessKey: sandbox-secret
---
# gardenlet's snapshot of the Shoot and its CloudProfile, cut down to what Trowel reads.
apiVersion: extensions.gardener.cloud/v1alpha1
kind: Cluster
metadata:
  name: shoot--dev--aws
spec:
  cloudProfile:
    apiVersion: core.gardener.cloud/v1beta1
    kind: CloudProfile
    metadata:
      name: sandbox
    spec:
      type: aws
      kubernetes:
        versions: [{version: 1.34.2}]
      machineImages:
        - name: gardenlinux
          versions: [{version: 1877.3.0}, {version: 1877.4.0}]
      machineTypes:
        - {name: m5.large, cpu: "2", gpu: "0", memory: 8Gi}
        - {name: m5.xlarge, cpu: "4", gpu: "0", memory: 16Gi}
      providerConfig:
        apiVersion: aws.provider.extensions.gardener.cloud/v1alpha1
        kind: CloudProfileConfig
        machineImages:
          - name: gardenlinux
            versions:
              - {version: 1877.3.0, regions: [{name: eu-central-1, ami: ami-00000000000187703}]}
              - {version: 1877.4.0, regions: [{name: eu-central-1, ami: ami-00000000000187704}]}
  seed:
    apiVersion: core.gardener.cloud/v1beta1
    kind: Seed
  shoot:
    apiVersion: core.gardener.cloud/v1beta1
    kind: Shoot
    metadata:
      name: aws
      namespace: garden-dev
      uid: 8b3e6d17-7b1d-4c3a-9e55-0d6f3b8a1c42
    status:
      technicalID: shoot--dev--aws
      gardener:
        version: v1.150.0
    spec:
      kubernetes:
        version: 1.34.2
      networking:
        ipFamilies: [IPv4]
        nodes: 10.250.0.0/16
        pods: 100.96.0.0/11
        services: 100.64.0.0/13
      provider:
        type: aws
        workers:
          - name: cpu
            machine: {type: m5.large, architecture: amd64, image: {name: gardenlinux, version: 1877.3.0}}
            cri: {name: containerd}
          - name: db
            machine: {type: m5.xlarge, architecture: amd64, image: {name: gardenlinux, version: 1877.3.0}}
            cri: {name: containerd}
---
apiVersion: extensions.gardener.cloud/v1alpha1
kind: Infrastructure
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
  providerConfig:
    apiVersion: aws.provider.extensions.gardener.cloud/v1alpha1
    kind: InfrastructureConfig
    networks:
      vpc: {cidr: 10.250.0.0/16}
      zones:
        - {name: eu-central-1a, workers: 10.250.0.0/19, public: 10.250.32.0/20, internal: 10.250.48.0/20}
        - {name: eu-central-1b, workers: 10.250.64.0/19, public: 10.250.96.0/20, internal: 10.250.112.0/20}
  # An OpenSSH public key in base64. Nobody holds the private half of this one.
  sshPublicKey: c3NoLWVkMjU1MTkgQUFBQUMzTnphQzFsWkRJMU5URTVBQUFBSUZreVBBYTV2L3cySXBTbDFucEF4QXM2b3U5dXJ5RjJCdVVSVEpZVXZabEEK
