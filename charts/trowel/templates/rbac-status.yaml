{{- if (.Values.statusRole).enabled -}}
# For `trowel status`. It only reads, and reads no Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-status
rules:
  {{- include "trowel.overviewRules" . }}
  # A cluster's recent changes.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
{{- include "trowel.commandBinding" (list . "status" .Values.statusRole) }}
{{- end }}
