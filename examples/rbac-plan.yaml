# Bind this role to whoever runs `trowel plan`.
# Made from charts/trowel by scripts/render-rbac. The tests run with exactly these.
# For `trowel plan` and `trowel inventory`. They only read, but they read credentials.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trowel-plan
rules:
  - apiGroups: [""]
    resources: [secrets, configmaps, pods]
    verbs: [get, list]
  - apiGroups: [extensions.gardener.cloud]
    resources: [infrastructures, workers, clusters]
    verbs: [get, list]
  - apiGroups: [machine.sapcloud.io]
    resources: [machinedeployments, machinesets, machineclasses, machines]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [machine-controller-manager, firewall-controller-manager]
    verbs: [get]
  - apiGroups: [firewall.metal-stack.io]
    resources: [firewalldeployments, firewallsets, firewalls]
    verbs: [get, list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [get]
  - apiGroups: [kubermatic.k8c.io]
    resources: [clusters, seeds]
    verbs: [get, list]
