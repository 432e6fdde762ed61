# A cluster on the sandbox's OpenStack. With `trowel serve --sandbox` running:
#
#   trowel reconcile -f examples/openstack.yaml
#   trowel delete -f examples/openstack.yaml
#
# It can also be applied to a cluster that `trowel shim gardener` watches.
apiVersion: v1
kind: Namespace
metadata:
  name: shoot--dev--demo
---
apiVersion: v1
kind: Secret
metadata:
  name: cloudprovider
  namespace: shoot--dev--demo
stringData:
  domainName: Default
  tenantName: demo
  username: demo
  password: demo-password
---
# gardenlet's snapshot of the Shoot and its CloudProfile, cut down to what Trowel reads.
apiVersion: extensions.gardener.cloud/v1alpha1
kind: Cluster
metadata:
  name: shoot--dev--demo
spec:
  cloudProfile:
    apiVersion: core.gardener.cloud/v1beta1
    kind: CloudProfile
    metadata:
      name: sandbox
    spec:
      type: openstack
      kubernetes:
        versions: [{version: 1.34.2}]
      machineImages:
        - name: gardenlinux
          versions: [{version: 1877.3.0}, {version: 1877.4.0}]
      machineTypes:
        - {name: m1.small, cpu: "1", gpu: "0", memory: 2Gi}
        - {name: m1.large, cpu: "4", gpu: "0", memory: 8Gi}
      providerConfig:
        apiVersion: openstack.provider.extensions.gardener.cloud/v1alpha1
        kind: CloudProfileConfig
        keystoneURL: http://127.0.0.1:5080/identity/v3
        dnsServers: [192.0.2.53, 192.0.2.54]
        machineImages:
          - name: gardenlinux
            versions:
              - {version: 1877.3.0, image: gardenlinux-1877.3}
              - {version: 1877.4.0, image: gardenlinux-1877.4}
  seed:
    apiVersion: core.gardener.cloud/v1beta1
    kind: Seed
  shoot:
    apiVersion: core.gardener.cloud/v1beta1
    kind: Shoot
    metadata:
      name: demo
      namespace: garden-dev
      uid: 5f0c2a9e-7b1d-4c3a-9e55-0d6f3b8a1c42
    status:
      technicalID: shoot--dev--demo
      gardener:
        version: v1.150.0
    spec:
      kubernetes:
        version: 1.34.2
      networking:
        nodes: 10.250.0.0/19
        pods: 100.96.0.0/11
        services: 100.64.0.0/13
      provider:
        type: openstack
        workers:
          - name: cpu
            machine: {type: m1.small, architecture: amd64, image: {name: gardenlinux, version: 1877.3.0}}
            cri: {name: containerd}
          - name: db
            machine: {type: m1.large, architecture: amd64, image: {name: gardenlinux, version: 1877.3.0}}
            cri: {name: containerd}
---
apiVersion: extensions.gardener.cloud/v1alpha1
kind: Infrastructure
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
  providerConfig:
    apiVersion: openstack.provider.extensions.gardener.cloud/v1alpha1
    kind: InfrastructureConfig
    floatingPoolName: public
    networks:
      workers: 10.250.0.0/19
  # An OpenSSH public key in base64. Nobody holds the private half of this one.
  sshPublicKey: c3NoLWVkMjU1MTkgQUFBQUMzTnphQzFsWkRJMU5URTVBQUFBSUZreVBBYTV2L3cySXBTbDFucEF4QXM2b3U5dXJ5RjJCdVVSVEpZVXZabEEK
