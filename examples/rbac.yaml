# All the rights that `trowel shim gardener` needs. The tests run it with exactly these.
# The service needs none.
apiVersion: v1
kind: Namespace
metadata:
  name: trowel
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shim
  namespace: trowel
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trowel-shim
rules:
  - apiGroups: [extensions.gardener.cloud]
    resources: [infrastructures]
    verbs: [get, list, watch, patch]
  - apiGroups: [extensions.gardener.cloud]
    resources: [infrastructures/status]
    verbs: [patch]
  - apiGroups: [extensions.gardener.cloud]
    resources: [clusters]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # Credentials are only read. The rest is for clearing away what Terraformer left.
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trowel-shim
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trowel-shim}
subjects: [{kind: ServiceAccount, name: shim, namespace: trowel}]
---
# Leader election and the heartbeat.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: shim
  namespace: trowel
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: shim
  namespace: trowel
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: shim}
subjects: [{kind: ServiceAccount, name: shim, namespace: trowel}]
