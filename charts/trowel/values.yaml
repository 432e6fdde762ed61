# See docs/guides/installing.md.

# gardener or kubermatic.
platform: gardener

image:
  # Required. No image is published: build the Dockerfile, and push it to a registry of yours.
  repository: ""
  # The chart's appVersion, if empty. A digest wins over it.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

logLevel: info
logFormat: json
# Where traces go, as OTLP over gRPC. Allow it in networkPolicy.extraEgress.
otlpEndpoint: ""
# "[::]" where pods have IPv6 addresses.
listenHost: 0.0.0.0
# gardener-system-900, if empty and gardenlet installs the chart.
priorityClassName: ""

service:
  # As in examples/settings/service.yaml.
  settings: {}
  # The ControllerConfiguration of metal-stack's Go extension, as a map or as text. Required for the type metal.
  metalConfig: ""
  # Counts only without autoscaling.
  replicas: 2
  autoscaling:
    enabled: true
    minReplicas: 2
    maxReplicas: 6
    metrics:
      - type: Resource
        resource:
          name: cpu
          target: {type: Utilization, averageUtilization: 80}
  # Keep it above settings.cloudRequestTimeout, so that a cloud request in flight can end.
  terminationGracePeriodSeconds: 75
  # Unless you set a memory limit, it is settings.memoryBudget and 64Mi more.
  resources:
    requests: {cpu: 250m, memory: 128Mi}
  extraArgs: []
  env: []
  volumes: []
  volumeMounts: []
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

shim:
  gardener:
    # Any of openstack, metal and aws. Only metal brings the rights to firewalls.
    types: [openstack]
    # infrastructure or worker, to leave that kind to the Go extension.
    disableControllers: []
    # all: Trowel serves every Shoot of these types. per-shoot: only those that you take with `trowel take`.
    # Either way, an admission policy locks the Go extension out of Trowel's Shoots. That needs Kubernetes 1.30.
    takeover: all
    # How that policy knows the Go extension: the beginning of its user name.
    goExtensionUserPrefix: "system:serviceaccount:extension-"
    # Gardener installs an extension in every self-hosted Shoot of its types. The shim runs there only if this is true.
    selfHostedShoots: false
  kubermatic:
    # Required for that platform.
    seedName: ""
    namespace: kubermatic
    workerName: ""
    sideBySide: false
    # Other namespaces with a Secret that a credentialsReference names.
    credentialNamespaces: []
  # Plan each cluster after the platform's own controller has reconciled it, and record whether Trowel agrees.
  # On Gardener this needs per-shoot. On Kubermatic the shim then does nothing else.
  shadow: false
  # Such as 1h. Never, if empty.
  driftInterval: ""
  # The most memory that a shim takes. 512Mi, if empty. The service's is service.settings.memoryBudget.
  memoryBudget: ""
  # One leads. With 0, Trowel is installed and touches nothing, but the Shoots that it has stay locked.
  replicas: 2
  # <release>-shim, if empty.
  serviceAccountName: ""
  # The shim gives its runs 20 s, and then releases its Lease.
  terminationGracePeriodSeconds: 30
  # Unless you set a memory limit, it is memoryBudget and 64Mi more.
  resources:
    requests: {cpu: 50m, memory: 64Mi}
  extraArgs: []
  env: []
  volumes: []
  volumeMounts: []
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

tls:
  # generated, certManager or existing.
  source: generated
  generated:
    days: 1825
  certManager:
    # An issuer that fills in ca.crt. If empty, the chart makes a CA of its own.
    issuerRef: {}
  # Each has tls.crt, tls.key and ca.crt. The certificates bear the DNS names <release>-service and <release>-shim.
  existing:
    serviceSecret: ""
    shimSecret: ""
  # More names that may call the service.
  extraCallers: []

networkPolicy:
  enabled: true
  # Who may read the metrics.
  scrapers:
    - namespaceSelector: {}
  # Egress rules. If gardenlet installs the chart, the seed's own policies take the place of these three.
  dns:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
  # For the shim. Add the API server's addresses, or these ports are open to anywhere.
  apiServer:
    - ports: [{port: 443, protocol: TCP}, {port: 6443, protocol: TCP}]
  # For the service.
  clouds:
    - to:
        - ipBlock: {cidr: 0.0.0.0/0, except: [169.254.0.0/16]}
        - ipBlock: {cidr: "::/0", except: ["fe80::/10"]}
  # For both.
  extraEgress: []

# ClusterRoles for whoever runs Trowel's commands. Each is named <release>-<command>, and is bound to its subjects.
statusRole:
  enabled: false
  subjects: []
# Also for `trowel resume`.
pauseRole:
  enabled: false
  subjects: []
# Also for `trowel inventory`. It reads every Secret.
planRole:
  enabled: false
  subjects: []
# It reads every Secret.
pruneRole:
  enabled: false
  subjects: []

monitoring:
  # These two need the Prometheus operator's CRDs.
  podMonitor:
    enabled: false
    labels: {}
  alerts:
    enabled: false
    labels: {}
  dashboard:
    enabled: false
    # The release's, if empty.
    namespace: ""
    labels:
      grafana_dashboard: "1"
