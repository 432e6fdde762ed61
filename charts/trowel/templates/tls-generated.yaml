{{- if eq .Values.tls.source "generated" }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace (print .Release.Name "-tls")).data }}
{{- if not $data }}
  {{- $days := int .Values.tls.generated.days }}
  {{- $ca := genCA (print .Release.Name "-ca") $days }}
  {{- $data = dict "ca.crt" (b64enc $ca.Cert) }}
  {{- range list "service" "shim" }}
    {{- $name := print $.Release.Name "-" . }}
    {{- $pair := genSignedCert $name nil (list $name) $days $ca }}
    {{- $_ := set $data (print . ".crt") (b64enc $pair.Cert) }}
    {{- $_ := set $data (print . ".key") (b64enc $pair.Key) }}
  {{- end }}
{{- end -}}
# One Secret, so that the two sides never come from different CAs. A pod mounts only its own key.
apiVersion: v1
kind: Secret
metadata:
  {{- include "trowel.metadata" (list . "tls") | nindent 2 }}
  annotations:
    # gardenlet renders without `lookup`, and so makes new keys each time. This keeps the first.
    resources.gardener.cloud/ignore: "true"
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
