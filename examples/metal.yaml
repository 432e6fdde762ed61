# A cluster with nodes on the sandbox's metal-stack. With `trowel serve --sandbox` running:
#
#   trowel reconcile -f examples/metal.yaml --metal-config examples/settings/metal.yaml
#   trowel delete -f examples/metal.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: shoot--dev--metal
---
apiVersion: v1
kind: Secret
metadata:
  name: cloudprovider
  namespace: shoot--dev--metal
stringData:
  metalAPIHMac: metal-admin
---
# gardenlet's snapshot of the Shoot and its CloudProfile, cut down to what Trowel reads.
apiVersion: extensions.gardener.cloud/v1alpha1
kind: Cluster
metadata:
  name: shoot--dev--metal
spec:
  cloudProfile:
    apiVersion: core.gardener.cloud/v1beta1
    kind: CloudProfile
    spec:
      providerConfig:
        apiVersion: metal.provider.extensions.gardener.cloud/v1alpha1
        kind: CloudProfileConfig
        metalControlPlanes:
          sandbox:
            endpoint: http://127.0.0.1:5080/metal
            firewallImages: [firewall-ubuntu-3.0, firewall-ubuntu-3.1]
            firewallControllerVersions:
              - {version: v2.3.10, url: "https://example.com/firewall-controller", classification: supported}
            nftablesExporter: {version: v0.4.3, url: "https://example.com/nftables-exporter"}
            partitions:
              part-a:
                firewallTypes: [c1-small-x86]
  seed:
    apiVersion: core.gardener.cloud/v1beta1
    kind: Seed
    status:
      gardener: {version: v1.150.0}
  shoot:
    apiVersion: core.gardener.cloud/v1beta1
    kind: Shoot
    metadata:
      name: metal
      # Labels and tags with this UID mark what is the cluster's.
      uid: 3e9b7c1a-52d4-4f08-b6a3-0d5c8e2f7a19
    spec:
      kubernetes: {version: 1.33.4}
      maintenance:
        timeWindow: {begin: "220000+0000", end: "230000+0000"}
      provider:
        # The Worker reads this copy.
        infrastructureConfig:
          apiVersion: metal.provider.extensions.gardener.cloud/v1alpha1
          kind: InfrastructureConfig
          projectID: 00000000-0000-0000-0000-000000000001
          partitionID: part-a
          firewall:
            size: c1-small-x86
            image: firewall-ubuntu-3.0
            networks: [internet]
            egressRules:
              - {networkID: internet, ips: [203.0.113.10]}
---
apiVersion: extensions.gardener.cloud/v1alpha1
kind: Infrastructure
metadata:
  name: metal
  namespace: shoot--dev--metal
  annotations:
    gardener.cloud/operation: reconcile
spec:
  type: metal
  region: sandbox
  secretRef:
    name: cloudprovider
    namespace: shoot--dev--metal
  providerConfig:
    apiVersion: metal.provider.extensions.gardener.cloud/v1alpha1
    kind: InfrastructureConfig
    projectID: 00000000-0000-0000-0000-000000000001
    partitionID: part-a
    firewall:
      size: c1-small-x86
      image: firewall-ubuntu-3.0
      networks: [internet]
      egressRules:
        - {networkID: internet, ips: [203.0.113.10]}
---
# In a seed, the Go extension's ControlPlane controller makes this. No firewall is created without it.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: firewall-controller-manager-shoot--dev--metal
---
apiVersion: v1
kind: Secret
metadata:
  name: user-data
  namespace: shoot--dev--metal
stringData:
  cloud_config: '{"ignition": {"version": "2.3.0"}}'
---
apiVersion: extensions.gardener.cloud/v1alpha1
kind: Worker
metadata:
  name: metal
  namespace: shoot--dev--metal
  annotations:
    gardener.cloud/operation: reconcile
spec:
  type: metal
  region: sandbox
  secretRef:
    name: cloudprovider
    namespace: shoot--dev--metal
  pools:
    - name: cpu
      machineType: c1-xlarge-x86
      machineImage: {name: ubuntu, version: "24.4"}
      minimum: 2
      maximum: 4
      maxSurge: 1
      maxUnavailable: 0
      nodeAgentSecretName: gardener-node-agent-cpu-1
      userDataSecretRef: {name: user-data, key: cloud_config}
