# All the rights that `trowel shim gardener` needs. The service needs none.
# Made from charts/trowel by scripts/render-rbac. The tests run with exactly these.
apiVersion: v1
kind: Namespace
metadata:
  name: trowel
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shim
  namespace: "trowel"
---
# Leader election, and the heartbeat.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: trowel-shim-leases
  namespace: "trowel"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: trowel-shim-leases
  namespace: "trowel"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: trowel-shim-leases}
subjects:
  - kind: ServiceAccount
    name: shim
    namespace: "trowel"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trowel-shim
rules:
  - apiGroups: [extensions.gardener.cloud]
    resources: [infrastructures, workers]
    verbs: [get, list, watch, patch]
  - apiGroups: [extensions.gardener.cloud]
    resources: [infrastructures/status, workers/status]
    verbs: [patch]
  # Their metadata are watched, so that an object that waits notices a change to its Shoot.
  - apiGroups: [extensions.gardener.cloud]
    resources: [clusters]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [machine.sapcloud.io]
    resources: [machinedeployments, machinesets]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [machine.sapcloud.io]
    resources: [machineclasses, machines]
    verbs: [list, create, patch, delete]
  # To start and stop machine-controller-manager.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [machine-controller-manager]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments/scale]
    resourceNames: [machine-controller-manager]
    verbs: [patch]
  # Credentials and user data are only read. The rest is for the classes' Secrets and Terraformer's.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, create, patch, delete]
  # What Terraformer left.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, patch, delete]
  # Terraformer's, and those of a stuck machine-controller-manager.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, delete]
  # For the label trowel/wanted. The shim sets it only for a Shoot that Trowel had on its former seed or in the mode all.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, patch]
---
# For metal-stack only. RBAC cannot limit the webhook configurations to a prefix; the shim's own
# policy allows only the two that are named after the cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trowel-shim-metal
rules:
  - apiGroups: [firewall.metal-stack.io]
    resources: [firewalldeployments]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [firewall.metal-stack.io]
    resources: [firewallsets]
    verbs: [get, list, patch, delete]
  - apiGroups: [firewall.metal-stack.io]
    resources: [firewalls]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [firewall-controller-manager]
    verbs: [get]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [get, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trowel-shim
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trowel-shim}
subjects:
  - kind: ServiceAccount
    name: shim
    namespace: "trowel"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trowel-shim-metal
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trowel-shim-metal}
subjects:
  - kind: ServiceAccount
    name: shim
    namespace: "trowel"
