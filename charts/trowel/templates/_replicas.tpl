{{/*
The service's replicas, or nothing to leave them to the autoscaler.

A Deployment that states none starts with one, and falls to one when Helm stops stating them. So with autoscaling the
chart states as many as there are, and at least the minimum.
*/}}
{{- define "trowel.serviceReplicas" -}}
{{- $own := .Values.service }}
{{- if not $own.autoscaling.enabled }}
  {{- $own.replicas }}
{{- else if .Values.gardener }}
  {{- /* Gardener's resource manager keeps what an autoscaler has set. */}}
  {{- $own.autoscaling.minReplicas }}
{{- else if include "trowel.isHelmConnected" . }}
  {{- $live := lookup "apps/v1" "Deployment" .Release.Namespace (print .Release.Name "-service") }}
  {{- /* Under server-side apply, a field that Helm does not own stays as it is, and stating it could conflict. */}}
  {{- $isAutoscalers := false }}
  {{- range ($live.metadata).managedFields }}
    {{- if and (eq .manager "helm") (eq .operation "Apply") }}
      {{- $isAutoscalers = not (hasKey (get .fieldsV1 "f:spec") "f:replicas") }}
    {{- end }}
  {{- end }}
  {{- if not $isAutoscalers }}
    {{- max (($live.spec).replicas | default 0) $own.autoscaling.minReplicas }}
  {{- end }}
{{- end }}
{{- end }}
