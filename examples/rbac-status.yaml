# Bind this role to whoever runs `trowel status`.
# Made from charts/trowel by scripts/render-rbac. The tests run with exactly these.
# For `trowel status`. It only reads, and reads no Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trowel-status
rules:
  - apiGroups: [extensions.gardener.cloud]
    resources: [infrastructures, workers, clusters]
    verbs: [list]
  - apiGroups: [machine.sapcloud.io]
    resources: [machinedeployments]
    verbs: [list]
  - apiGroups: [kubermatic.k8c.io]
    resources: [clusters]
    verbs: [get, list]
  # The shims' heartbeats.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
  # Their labels are for -l. Kubermatic's has the pauses.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list]
  # A cluster's recent changes.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
