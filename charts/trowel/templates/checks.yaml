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
  {{- if and .Values.shim.shadow (or .Values.shim.kubermatic.sideBySide .Values.shim.driftInterval) }}
    {{- fail "shim.shadow: writes nothing, so it goes with neither shim.kubermatic.sideBySide nor shim.driftInterval" }}
  {{- end }}
{{- else if and (has "metal" .Values.shim.gardener.types) (not .Values.service.metalConfig) }}
  {{- fail "service.metalConfig: is required for the type metal; give it the Go extension's configuration" }}
{{- end }}
{{- if eq .Values.platform "gardener" }}
  {{- if and .Values.shim.shadow (ne (include "trowel.takeover" .) "per-shoot") }}
    {{- fail "shim.shadow: needs shim.gardener.takeover to be per-shoot, since otherwise no Shoot is the Go extension's" }}
  {{- end }}
  {{- if and (eq (include "trowel.takeover" .) "per-shoot") (not (include "trowel.canAdmit" .)) }}
    {{- fail (print "shim.gardener.takeover: per-shoot needs Kubernetes 1.30 or later, and this is " .Capabilities.KubeVersion.Version) }}
  {{- end }}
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
