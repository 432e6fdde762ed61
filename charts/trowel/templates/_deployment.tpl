{{/*
What the two Deployments share. Takes a map of:
  root, component   the chart's context; service or shim
  replicas          empty, to leave the number to an autoscaler
  account, token    the ServiceAccount, and whether its token is mounted
  args, ports       those of this component alone
  gardenerLabels    what the pods need to reach, in the words of a Gardener seed's network policies
  memoryBudget      the budget in the component's own values, if any
  settings          the text of the component's ConfigMap, if it has one
*/}}
{{- define "trowel.deployment" -}}
{{- $values := .root.Values }}
{{- $own := get $values .component }}
{{- $this := list .root .component }}
{{- $metricsPort := include "trowel.metricsPort" . }}
{{- $annotations := dict }}
{{- if .settings }}
  {{- $_ := set $annotations "checksum/settings" (sha256sum .settings) }}
{{- end }}
{{- if not $values.monitoring.podMonitor.enabled }}
  {{- $_ := set $annotations "prometheus.io/scrape" "true" }}
  {{- $_ := set $annotations "prometheus.io/port" $metricsPort }}
  {{- $_ := set $annotations "prometheus.io/name" .root.Release.Name }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "trowel.metadata" $this | nindent 2 }}
  {{- if and ($own.autoscaling).enabled (toString .replicas) }}
  # For the next upgrade. See _replicas.tpl.
  annotations: {trowel/replicas-stated: "true"}
  {{- end }}
spec:
  {{- with toString .replicas }}
  replicas: {{ . }}
  {{- end }}
  revisionHistoryLimit: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "trowel.selector" $this | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "trowel.selector" $this | nindent 8 }}
        {{- if eq $values.platform "gardener" }}
        networking.gardener.cloud/to-dns: allowed
        {{- range .gardenerLabels }}
        {{ . }}: allowed
        {{- end }}
        {{- end }}
        {{- with $own.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        {{- toYaml (merge dict ($own.podAnnotations | default dict) $annotations) | nindent 8 }}
    spec:
      serviceAccountName: {{ .account }}
      automountServiceAccountToken: {{ .token }}
      terminationGracePeriodSeconds: {{ $own.terminationGracePeriodSeconds }}
      {{- include "trowel.podSettings" .root | nindent 6 }}
      nodeSelector: {{ toJson $own.nodeSelector }}
      tolerations: {{ toJson $own.tolerations }}
      affinity: {{ toJson $own.affinity }}
      {{- /* In an extension's namespace, Gardener's webhook adds its own. */}}
      {{- if not $values.gardener }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "trowel.selector" $this | nindent 14 }}
        {{- end }}
      {{- end }}
      containers:
        - name: {{ .component }}
          {{- include "trowel.containerSettings" .root | nindent 10 }}
          args:
            {{- toYaml .args | nindent 12 }}
            - --tls-cert=/etc/trowel/tls/tls.crt
            - --tls-key=/etc/trowel/tls/tls.key
            - --tls-ca=/etc/trowel/tls/ca.crt
            - --metrics-listen={{ $values.listenHost }}:{{ $metricsPort }}
            - --log-level={{ $values.logLevel }}
            - --log-format={{ $values.logFormat }}
            {{- with $values.otlpEndpoint }}
            - --otlp-endpoint={{ . }}
            {{- end }}
            {{- with $own.extraArgs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          env: {{ toJson $own.env }}
          ports:
            - {name: metrics, containerPort: {{ $metricsPort }}}
            {{- range $name, $port := .ports }}
            - {name: {{ $name }}, containerPort: {{ $port }}}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 6
            # A process that does not answer here will not heed SIGTERM either.
            terminationGracePeriodSeconds: 1
          resources: {{ include "trowel.resources" . }}
          volumeMounts:
            # A whole directory: the kubelet does not renew a file that is mounted by subPath.
            - {name: tls, mountPath: /etc/trowel/tls, readOnly: true}
            {{- if .settings }}
            - {name: settings, mountPath: /etc/trowel/settings, readOnly: true}
            {{- end }}
            {{- with $own.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: tls
          secret:
            defaultMode: 288 # 0440
            {{- if eq $values.tls.source "generated" }}
            secretName: {{ .root.Release.Name }}-tls
            items:
              - {key: ca.crt, path: ca.crt}
              - {key: {{ .component }}.crt, path: tls.crt}
              - {key: {{ .component }}.key, path: tls.key}
            {{- else if eq $values.tls.source "certManager" }}
            secretName: {{ .root.Release.Name }}-{{ .component }}-tls
            {{- else }}
            secretName: {{ get $values.tls.existing (print .component "Secret") | quote }}
            {{- end }}
        {{- if .settings }}
        - name: settings
          configMap:
            name: {{ .root.Release.Name }}-{{ .component }}
        {{- end }}
        {{- with $own.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "trowel.metadata" $this | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "trowel.selector" $this | nindent 6 }}
{{- end }}
