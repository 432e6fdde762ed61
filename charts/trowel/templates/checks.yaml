{{- /* What values.schema.json cannot say clearly. */ -}}
{{- if gt (len .Release.Name) 40 }}
  {{- fail "the release's name: may have 40 characters, since it becomes part of a label's key" }}
{{- end }}
{{- if not .Values.image.repository }}
  {{- fail "image.repository: is required; no image is published, so build the Dockerfile and push it" }}
{{- end }}
{{- if eq .Values.platform "kubermatic" }}
  {{- if not .Values.shim.kubermatic.seedName }}
    {{- fail "shim.kubermatic.seedName: is required for the platform kubermatic" }}
  {{- end }}
{{- else if and (has "metal" .Values.shim.gardener.types) (not .Values.service.metalConfig) }}
  {{- fail "service.metalConfig: is required for the type metal; give it the Go extension's configuration" }}
{{- end }}
{{- with .Values.service.autoscaling }}
  {{- if and .enabled (gt (int .minReplicas) (int .maxReplicas)) }}
    {{- fail "service.autoscaling.minReplicas: is above maxReplicas" }}
  {{- end }}
{{- end }}
{{- if eq .Values.tls.source "existing" }}
  {{- range list "serviceSecret" "shimSecret" }}
    {{- if not (get $.Values.tls.existing .) }}
      {{- fail (printf "tls.existing.%s: is required for the source existing" .) }}
    {{- end }}
  {{- end }}
{{- end }}
