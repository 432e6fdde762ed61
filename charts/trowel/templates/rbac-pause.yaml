{{- if (.Values.pauseRole).enabled -}}
# For `trowel pause` and `trowel resume`. RBAC cannot limit a patch to one annotation.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-pause
rules:
  {{- include "trowel.overviewRules" . }}
  - apiGroups: [extensions.gardener.cloud]
    resources: [clusters]
    verbs: [patch]
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [{{ quote .Values.shim.kubermatic.namespace }}]
    verbs: [patch]
{{- include "trowel.commandBinding" (list . "pause" .Values.pauseRole) }}
{{- end }}
