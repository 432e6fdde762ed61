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

{{/* An upgrade with --reuse-values may have no such value. */}}
{{- define "trowel.takeover" -}}
{{ .Values.shim.gardener.takeover | default "all" }}
{{- end }}

{{/* Not empty in a self-hosted Shoot that the operator has not asked for. Gardener installs an extension in every one. */}}
{{- define "trowel.isUnaskedSelfHosted" -}}
{{- if and (hasKey (.Values.gardener | default dict) "shoot") (not .Values.shim.gardener.selfHostedShoots) }}true{{ end }}
{{- end }}

{{- define "trowel.canAdmit" -}}
{{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}true{{ end }}
{{- end }}

{{/* Not empty if the admission policy is installed. */}}
{{- define "trowel.hasTakeoverPolicy" -}}
{{- if and (eq .Values.platform "gardener") (include "trowel.canAdmit" .) (not (include "trowel.isUnaskedSelfHosted" .)) }}true{{ end }}
{{- end }}

{{/* What every pod of the chart has. */}}
{{- define "trowel.podSettings" -}}
# Every flag has a TROWEL_ variable, which those made for a Service could collide with.
enableServiceLinks: false
{{- if or .Values.priorityClassName .Values.gardener }}
priorityClassName: {{ .Values.priorityClassName | default "gardener-system-900" }}
{{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
{{- end }}

{{/* What every container of the chart has. */}}
{{- define "trowel.containerSettings" -}}
{{- $image := .Values.image -}}
{{- if $image.digest -}}
image: {{ print $image.repository "@" $image.digest | quote }}
{{- else -}}
image: {{ print $image.repository ":" ($image.tag | default .Chart.AppVersion) | quote }}
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
