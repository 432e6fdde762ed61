{{- $own := .Values.service }}
{{- $name := print .Release.Name "-service" }}
{{- $port := include "trowel.grpcPort" . }}
{{- $files := dict "service.yaml" (toYaml ($own.settings | default dict)) }}
{{- $callers := prepend (.Values.tls.extraCallers | default list) (print .Release.Name "-shim") }}
{{- $args := list "serve"
  (print "--listen=" .Values.listenHost ":" $port)
  (print "--allowed-callers=" (join "," $callers))
  (print "--tls-server-name=" $name)
  "--config=/etc/trowel/settings/service.yaml" }}
{{- with $own.metalConfig }}
  {{- $_ := set $files "metal.yaml" (kindIs "string" . | ternary . (toYaml .)) }}
  {{- $args = append $args "--metal-config=/etc/trowel/settings/metal.yaml" }}
{{- end -}}
# Bound to no role.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "trowel.metadata" (list . "service") | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "trowel.metadata" (list . "service") | nindent 2 }}
data:
  {{- toYaml $files | nindent 2 }}
---
{{ include "trowel.deployment" (dict
  "root" . "component" "service" "account" $name "token" false
  "replicas" (include "trowel.serviceReplicas" .) "memoryBudget" ($own.settings).memoryBudget
  "args" $args "ports" (dict "grpc" $port) "settings" (toYaml $files)
  "gardenerLabels" (list "networking.gardener.cloud/to-public-networks" "networking.gardener.cloud/to-private-networks")
) }}
---
# Headless, because the shim picks the replica for each cluster.
apiVersion: v1
kind: Service
metadata:
  {{- include "trowel.metadata" (list . "service") | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "trowel.selector" (list . "service") | nindent 4 }}
  ports:
    # A number, since Gardener names the label that opens this port after it.
    - {name: grpc, port: {{ $port }}, targetPort: {{ $port }}}
{{- if $own.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "trowel.metadata" (list . "service") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}}
  minReplicas: {{ $own.autoscaling.minReplicas }}
  maxReplicas: {{ $own.autoscaling.maxReplicas }}
  metrics: {{ toJson $own.autoscaling.metrics }}
  behavior:
    # The clusters of a replica that goes must log in to their clouds again.
    scaleDown:
      stabilizationWindowSeconds: 600
      policies: [{type: Pods, value: 1, periodSeconds: 120}]
{{- end }}
