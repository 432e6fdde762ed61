{{- define "trowel.grpcPort" }}50051{{ end }}
{{- define "trowel.metricsPort" }}8080{{ end }}

{{- define "trowel.shimAccount" -}}
{{ .Values.shim.serviceAccountName | default (print .Release.Name "-shim") }}
{{- end }}

{{/* What both components' pods bear. */}}
{{- define "trowel.labels" -}}
app.kubernetes.io/name: trowel
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root and a component: service or shim. */}}
{{- define "trowel.selector" -}}
{{ include "trowel.labels" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes the root and what follows the release's name. */}}
{{- define "trowel.metadata" -}}
name: {{ (first .).Release.Name }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "trowel.labels" (first .) | nindent 2 }}
{{- end }}
