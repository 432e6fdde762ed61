# All the rights that `trowel shim kubermatic` needs. The tests run it with exactly these.
# The service needs none.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: trowel-shim
  namespace: kubermatic
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trowel-shim-kubermatic
rules:
  - apiGroups: [kubermatic.k8c.io]
    resources: [clusters]
    verbs: [get, list, watch, patch]
  - apiGroups: [kubermatic.k8c.io]
    resources: [clusters/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trowel-shim-kubermatic
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trowel-shim-kubermatic}
subjects:
  - {kind: ServiceAccount, name: trowel-shim, namespace: kubermatic}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: trowel-shim
  namespace: kubermatic
rules:
  - apiGroups: [kubermatic.k8c.io]
    resources: [seeds]
    verbs: [get, list, watch]
  # If a credentialsReference names a Secret in another namespace, grant `get` there too.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [ca-bundle]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: trowel-shim
  namespace: kubermatic
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: trowel-shim}
subjects:
  - {kind: ServiceAccount, name: trowel-shim, namespace: kubermatic}
