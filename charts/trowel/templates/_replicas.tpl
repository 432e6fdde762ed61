{{/*
The service's replicas, or nothing to leave them to the autoscaler.

A stated number would conflict with the autoscaler's in later upgrades and rollbacks, so a hook sets the first one.
But a Deployment falls to one replica when Helm stops stating them. So where autoscaling is turned on later, the chart
goes on stating as many as there are, until the autoscaler has taken the field over.
*/}}
{{- define "trowel.serviceReplicas" -}}
{{- $own := .Values.service }}
{{- $name := print .Release.Name "-service" }}
{{- if not $own.autoscaling.enabled }}
  {{- $own.replicas }}
{{- else if .Values.gardener }}
  {{- /* Gardener's resource manager keeps what an autoscaler has set. */}}
  {{- $own.autoscaling.minReplicas }}
{{- else }}
  {{- with lookup "apps/v1" "Deployment" .Release.Namespace $name }}
    {{- $hasAutoscaler := lookup "autoscaling/v2" "HorizontalPodAutoscaler" $.Release.Namespace $name }}
    {{- $isStated := or (not $hasAutoscaler) (hasKey .metadata.annotations "trowel/replicas-stated") }}
    {{- range .metadata.managedFields }}
      {{- if and (eq .manager "helm") (eq .operation "Apply") }}
        {{- $isStated = hasKey (get .fieldsV1 "f:spec") "f:replicas" }}
      {{- end }}
    {{- end }}
    {{- if $isStated }}
      {{- max .spec.replicas $own.autoscaling.minReplicas }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
