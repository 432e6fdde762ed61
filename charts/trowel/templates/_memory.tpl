{{/* A component's resources as JSON, with a memory limit that agrees with its budget. Takes what trowel.deployment takes. */}}
{{- define "trowel.resources" -}}
{{- $own := get .root.Values .component }}
{{- $resources := deepCopy ($own.resources | default dict) }}
{{- $limits := $resources.limits | default dict }}
{{- /* A flag wins over a variable. One that comes from elsewhere is unknown here, and then the chart sets no limit. */}}
{{- $budget := .memoryBudget | default "512Mi" }}
{{- if or (eq .component "service") (not .memoryBudget) }}
  {{- range $own.env }}
    {{- if eq .name "TROWEL_MEMORY_BUDGET" }}
      {{- $budget = .value }}
    {{- end }}
  {{- end }}
{{- end }}
{{- with regexFind "--memory-budget[= ][^ ]+" (join " " $own.extraArgs) }}
  {{- $budget = substr (len "--memory-budget=") -1 . }}
{{- end }}
{{- if regexMatch "^[0-9]+[MG]i$" (toString $budget) }}
  {{- $needed := include "trowel.mebibytes" $budget | int }}
  {{- if not $limits.memory }}
    {{- /* The kernel's buffers for a pod count against its limit too. */}}
    {{- $requested := include "trowel.mebibytes" (($resources.requests).memory | default 0) | int }}
    {{- $_ := set $limits "memory" (printf "%dMi" (max (add $needed 64) $requested)) }}
    {{- $_ := set $resources "limits" $limits }}
  {{- else if lt (include "trowel.mebibytes" $limits.memory | int) $needed }}
    {{- fail (printf "%s.resources.limits.memory: %v is below the memory budget of %s; raise the limit, or lower the budget" .component $limits.memory $budget) }}
  {{- end }}
{{- end }}
{{- toJson $resources }}
{{- end }}

{{/* A quantity of memory in MiB, rounded up. */}}
{{- define "trowel.mebibytes" -}}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- $unit := regexFind "[kKMGT]i?$" (toString .) }}
{{- divf (mulf (trimSuffix $unit (toString .)) (get $units $unit)) 1048576 | ceil | int }}
{{- end }}
