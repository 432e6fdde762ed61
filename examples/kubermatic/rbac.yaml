# All the rights that `trowel shim kubermatic` needs. The service needs none.
# Made from charts/trowel by scripts/render-rbac. The tests run with exactly these.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: trowel-shim
  namespace: "kubermatic"
---
# Leader election, and the heartbeat.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: trowel-shim-leases
  namespace: "kubermatic"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: trowel-shim-leases
  namespace: "kubermatic"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: trowel-shim-leases}
subjects:
  - kind: ServiceAccount
    name: trowel-shim
    namespace: "kubermatic"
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
  # Its annotations say which Clusters the operator has paused.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: ["kubermatic"]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trowel-shim-kubermatic
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trowel-shim-kubermatic}
subjects:
  - kind: ServiceAccount
    name: trowel-shim
    namespace: "kubermatic"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: trowel-shim-kubermatic
  namespace: "kubermatic"
rules:
  - apiGroups: [kubermatic.k8c.io]
    resources: [seeds]
    verbs: [get, list, watch]
  # If a credentialsReference names a Secret in another namespace, `get` is needed there too.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [ca-bundle]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: trowel-shim-kubermatic
  namespace: "kubermatic"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: trowel-shim-kubermatic}
subjects:
  - kind: ServiceAccount
    name: trowel-shim
    namespace: "kubermatic"
