# Bind this role to whoever runs `trowel pause`.
# Made from charts/trowel by scripts/render-rbac. The tests run with exactly these.
# For `trowel pause` and `trowel resume`. RBAC cannot limit a patch to one annotation.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trowel-pause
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
  - apiGroups: [extensions.gardener.cloud]
    resources: [clusters]
    verbs: [patch]
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: ["kubermatic"]
    verbs: [patch]
