{{/* Binds a role to the shim. Takes the root, the role's name and, for a Role, its namespace. */}}
{{- define "trowel.binding" -}}
{{- $root := first . }}
{{- $namespace := eq (len .) 3 | ternary (last .) "" }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ index . 1 }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ index . 1 }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "trowel.shimAccount" $root }}
    namespace: {{ quote $root.Release.Namespace }}
{{- end }}

{{/* Binds a command's role to its subjects, if it has any. Takes the root, the command and the role's values. */}}
{{- define "trowel.commandBinding" -}}
{{- $name := print (first .).Release.Name "-" (index . 1) }}
{{- with (last .).subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: {{ toJson . }}
{{- end }}
{{- end }}

{{/* The rules for reading how the clusters are doing. Takes the root. */}}
{{- define "trowel.overviewRules" }}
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
{{- end }}
