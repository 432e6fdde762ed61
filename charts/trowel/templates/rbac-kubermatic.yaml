{{- if eq .Values.platform "kubermatic" }}
{{- $name := print .Release.Name "-shim-kubermatic" }}
{{- $kubermatic := .Values.shim.kubermatic -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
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
    resourceNames: [{{ quote $kubermatic.namespace }}]
    verbs: [get, list, watch]
---
{{ include "trowel.binding" (list . $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote $kubermatic.namespace }}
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
{{ include "trowel.binding" (list . $name $kubermatic.namespace) }}
{{- range without ($kubermatic.credentialNamespaces | default list) $kubermatic.namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote . }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
---
{{ include "trowel.binding" (list $ $name .) }}
{{- end }}
{{- end }}
