{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.podMonitor.enabled }}
---
# A ServiceMonitor would overwrite the metrics' own label `service`.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "trowel.metadata" (list . "metrics") | nindent 2 }}
    {{- with $monitoring.podMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "trowel.labels" . | nindent 6 }}
  podMetricsEndpoints:
    - {port: metrics, path: /metrics}
{{- end }}
{{- if $monitoring.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "trowel.metadata" (list . "alerts") | nindent 2 }}
    {{- with $monitoring.alerts.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  namespace: {{ $monitoring.dashboard.namespace | default .Release.Namespace | quote }}
  labels:
    {{- include "trowel.labels" . | nindent 4 }}
    {{- with $monitoring.dashboard.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
data:
  trowel.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
