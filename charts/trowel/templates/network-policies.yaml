{{- $policy := .Values.networkPolicy }}
{{- $grpcPort := include "trowel.grpcPort" . }}
{{- $metricsPort := include "trowel.metricsPort" . }}
{{- if $policy.enabled }}
{{- range $component, $reach := dict "service" $policy.clouds "shim" $policy.apiServer }}
{{- $egress := $policy.extraEgress | default list }}
{{- /* Policies add up, so under gardenlet these rules would reopen what the seed blocks. */}}
{{- if not $.Values.gardener }}
  {{- $egress = concat ($policy.dns | default list) ($reach | default list) $egress }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "trowel.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "trowel.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- if eq $component "service" }}
    - ports: [{port: {{ $grpcPort }}, protocol: TCP}]
      from:
        - podSelector:
            matchLabels:
              {{- include "trowel.selector" (list $ "shim") | nindent 14 }}
    {{- end }}
    {{- with $policy.scrapers }}
    - ports: [{port: {{ $metricsPort }}, protocol: TCP}]
      from: {{ toJson . }}
    {{- end }}
  egress:
    {{- if eq $component "shim" }}
    - ports: [{port: {{ $grpcPort }}, protocol: TCP}]
      to:
        - podSelector:
            matchLabels:
              {{- include "trowel.selector" (list $ "service") | nindent 14 }}
    {{- end }}
    {{- with $egress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
{{- end }}
{{- if eq .Values.platform "gardener" }}
---
# From this Service, Gardener makes the policies that let the seed's Prometheus reach both components.
apiVersion: v1
kind: Service
metadata:
  {{- include "trowel.metadata" (list . "metrics") | nindent 2 }}
  annotations:
    networking.resources.gardener.cloud/from-all-seed-scrape-targets-allowed-ports: >-
      [{"port":{{ $metricsPort }},"protocol":"TCP"}]
    networking.resources.gardener.cloud/namespace-selectors: >-
      [{"matchLabels":{"kubernetes.io/metadata.name":"garden"}}]
    networking.resources.gardener.cloud/pod-label-selector-namespace-alias: extensions
spec:
  clusterIP: None
  selector:
    {{- include "trowel.labels" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ $metricsPort }}, targetPort: {{ $metricsPort }}}
{{- end }}
