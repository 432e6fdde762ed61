{{- $service := print .Release.Name "-service" }}
{{- $port := include "trowel.grpcPort" . }}
{{- $args := list "shim" .Values.platform
  (printf "--service=https://%s.%s.svc:%s" $service .Release.Namespace $port)
  (print "--tls-server-name=" $service)
  (print "--leader-election-namespace=" .Release.Namespace) }}
{{- if eq .Values.platform "gardener" }}
  {{- $args = append $args (print "--types=" (join "," .Values.shim.gardener.types)) }}
  {{- with .Values.shim.gardener.disableControllers }}
    {{- $args = append $args (print "--disable-controllers=" (join "," .)) }}
  {{- end }}
{{- else }}
  {{- $kubermatic := .Values.shim.kubermatic }}
  {{- $args = append $args (print "--seed-name=" $kubermatic.seedName) }}
  {{- $args = append $args (print "--namespace=" $kubermatic.namespace) }}
  {{- with $kubermatic.workerName }}
    {{- $args = append $args (print "--worker-name=" .) }}
  {{- end }}
  {{- if $kubermatic.sideBySide }}
    {{- $args = append $args "--side-by-side" }}
  {{- end }}
{{- end }}
{{- with .Values.shim.driftInterval }}
  {{- $args = append $args (print "--drift-interval=" .) }}
{{- end }}
{{- with .Values.shim.memoryBudget }}
  {{- $args = append $args (print "--memory-budget=" .) }}
{{- end }}
{{- include "trowel.deployment" (dict
  "root" . "component" "shim" "account" (include "trowel.shimAccount" .) "token" true
  "replicas" .Values.shim.replicas "args" $args
  "gardenerLabels" (list
    "networking.gardener.cloud/to-runtime-apiserver"
    (printf "networking.resources.gardener.cloud/to-%s-tcp-%s" $service $port))
) }}
