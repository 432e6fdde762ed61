{{- $service := print .Release.Name "-service" }}
{{- $port := include "trowel.grpcPort" . }}
{{- $args := list "shim" .Values.platform
  (printf "--service=https://%s.%s.svc:%s" $service .Release.Namespace $port)
  (print "--tls-server-name=" $service)
  (print "--leader-election-namespace=" .Release.Namespace) }}
{{- if eq .Values.platform "gardener" }}
  {{- $args = append $args (print "--types=" (join "," .Values.shim.gardener.types)) }}
  {{- if eq (include "trowel.takeover" .) "per-shoot" }}
    {{- $args = append $args "--takeover=per-shoot" }}
  {{- end }}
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
{{- if .Values.shim.shadow }}
  {{- $args = append $args "--shadow" }}
{{- end }}
{{- with .Values.shim.driftInterval }}
  {{- $args = append $args (print "--drift-interval=" .) }}
{{- end }}
{{- with .Values.shim.memoryBudget }}
  {{- $args = append $args (print "--memory-budget=" .) }}
{{- end }}
{{- $replicas := empty (include "trowel.isUnaskedSelfHosted" .) | ternary .Values.shim.replicas 0 }}
{{- include "trowel.deployment" (dict
  "root" . "component" "shim" "account" (include "trowel.shimAccount" .) "token" true
  "replicas" $replicas "memoryBudget" .Values.shim.memoryBudget "args" $args
  "gardenerLabels" (list
    "networking.gardener.cloud/to-runtime-apiserver"
    (printf "networking.resources.gardener.cloud/to-%s-tcp-%s" $service $port))
) }}
