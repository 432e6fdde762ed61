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
