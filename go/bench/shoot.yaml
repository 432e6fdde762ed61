# One cluster's objects, as a template. The CloudProfile's lists give the Cluster the size of a real one.
# The provider's own file defines the parts that differ.
namespace: {apiVersion: v1, kind: Namespace, metadata: {name: {{.Name}}}}
credentials:
  apiVersion: v1
  kind: Secret
  metadata: {name: cloudprovider}
  stringData: {{template "credentials" .}}
userData:
  apiVersion: v1
  kind: Secret
  metadata: {name: user-data}
  stringData: {cloud_config: "{{range 100}}# A line of the script that starts a node's agent.\n{{end}}"}
mcm:
  apiVersion: apps/v1
  kind: Deployment
  metadata: {name: machine-controller-manager}
  spec:
    selector: {matchLabels: {role: mcm}}
    template: {metadata: {labels: {role: mcm}}, spec: {containers: [{name: mcm, image: never-pulled}]}}
infrastructure:
  apiVersion: extensions.gardener.cloud/v1alpha1
  kind: Infrastructure
  metadata: &asking {name: bench, namespace: {{.Name}}, annotations: {gardener.cloud/operation: reconcile}}
  spec:
    type: {{.Provider}}
    region: {{.Region}}
    secretRef: &credentials {name: cloudprovider, namespace: {{.Name}}}
    sshPublicKey: c3NoLWVkMjU1MTkgQUFBQUMzTnphQzFsWkRJMU5URTVBQUFBSUZreVBBYTV2L3cySXBTbDFucEF4QXM2b3U5dXJ5RjJCdVVSVEpZVXZabEEK
    providerConfig: &infrastructureConfig {{template "infrastructureConfig" .}}
worker:
  apiVersion: extensions.gardener.cloud/v1alpha1
  kind: Worker
  metadata: *asking
  spec:
    type: {{.Provider}}
    region: {{.Region}}
    secretRef: *credentials
    pools:
      - &pool
        name: cpu
        machineType: type-4
        architecture: amd64
        nodeTemplate: {capacity: {cpu: "4", gpu: "0", memory: 16Gi}}
        machineImage: &image {name: image-0, version: 1.3.0}
        kubernetesVersion: 1.34.3
        nodeAgentSecretName: agent-{{.Rolls}}
        userDataSecretRef: {name: user-data, key: cloud_config}
        zones: [{{.ZonePrefix}}a, {{.ZonePrefix}}b]
        minimum: 4
        maximum: 8
        maxSurge: 2
        maxUnavailable: 0
        {{- block "poolVolume" .}}{{end}}
      - <<: *pool
        name: db
        machineType: type-8
        zones: [{{.ZonePrefix}}a]
cluster:
  apiVersion: extensions.gardener.cloud/v1alpha1
  kind: Cluster
  metadata: {name: {{.Name}}}
  spec:
    seed:
      apiVersion: core.gardener.cloud/v1beta1
      kind: Seed
      metadata: {name: bench}
      spec: {provider: {type: {{.Provider}}, region: {{.Region}}}, networks: {pods: 10.0.0.0/16, services: 10.1.0.0/16}, dns: {}}
      status:
        gardener: &gardener {id: bench, name: gardenlet, version: v1.154.0}
        conditions: &conditions
          {{- range 6}}
          - {type: Check{{.}}, status: "True", reason: Passed, message: The check has passed on each of its last tries.,
             lastTransitionTime: "2026-01-01T00:00:00Z", lastUpdateTime: "2026-01-01T00:00:00Z"}
          {{- end}}
    shoot:
      apiVersion: core.gardener.cloud/v1beta1
      kind: Shoot
      metadata: {name: {{.Name}}, namespace: garden-{{.Project}}, uid: {{printf "%08x" .Number}}-0000-4000-8000-000000000000}
      spec:
        region: {{.Region}}
        kubernetes: {version: 1.34.3}
        networking: {nodes: 10.250.0.0/19, pods: 100.96.0.0/11, services: 100.64.0.0/13, ipFamilies: [IPv4]}
        maintenance: {timeWindow: {begin: 220000+0000, end: 230000+0000}, autoUpdate: {kubernetesVersion: true}}
        provider:
          type: {{.Provider}}
          infrastructureConfig: *infrastructureConfig
          workers:
            - {name: cpu, machine: {type: type-4, image: *image}, zones: [{{.ZonePrefix}}a, {{.ZonePrefix}}b], minimum: 4, maximum: 8}
            - {name: db, machine: {type: type-8, image: *image}, zones: [{{.ZonePrefix}}a], minimum: 4, maximum: 8}
      status: {technicalID: {{.Name}}, gardener: *gardener, conditions: *conditions}
    cloudProfile:
      apiVersion: core.gardener.cloud/v1beta1
      kind: CloudProfile
      metadata: {name: bench}
      spec:
        type: {{.Provider}}
        kubernetes:
          versions:
            {{- range 32}}
            - {version: 1.34.{{.}}, classification: supported, expirationDate: "2100-01-01T00:00:00Z"}
            {{- end}}
        regions:
          {{- range 8}}
          - {name: region-{{.}}, zones: [{name: zone-a}, {name: zone-b}, {name: zone-c}]}
          {{- end}}
        machineTypes:
          {{- range 96}}
          - {name: type-{{.}}, cpu: "4", gpu: "0", memory: 16Gi, usable: true, architecture: amd64,
             storage: {class: standard, type: default, size: 64Gi}}
          {{- end}}
        machineImages:
          {{- range 3}}
          - name: image-{{.}}
            versions:
              {{- range 8}}
              - {version: 1.{{.}}.0, classification: supported, architectures: [amd64],
                 cri: [{name: containerd, containerRuntimes: [{type: gvisor}]}]}
              {{- end}}
          {{- end}}
        providerConfig: {{template "cloudProfileConfig" .}}
