{{/* A Job that runs `trowel scale`, with its rights. Takes a map of root, name, event, component and replicas. */}}
{{- define "trowel.scalingHook" -}}
{{- $name := print .root.Release.Name "-" .name }}
{{- $this := list .root .name }}
{{- $deployment := print .root.Release.Name "-" .component }}
{{- $replicas := .replicas }}
{{- $hook := dict "helm.sh/hook" .event "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- with .root }}
{{- $shim := .Values.shim }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "trowel.metadata" $this | nindent 2 }}
  annotations: {{ toJson $hook }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "trowel.metadata" $this | nindent 2 }}
  annotations: {{ toJson $hook }}
rules:
  - apiGroups: [apps]
    resources: [deployments/scale]
    resourceNames: [{{ $deployment }}]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "trowel.metadata" $this | nindent 2 }}
  annotations: {{ toJson $hook }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}]
{{- with .Values.networkPolicy }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "trowel.metadata" $this | nindent 2 }}
  annotations: {{ toJson $hook }}
spec:
  podSelector:
    matchLabels:
      {{- include "trowel.selector" $this | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress: {{ toJson (concat (.dns | default list) (.apiServer | default list) (.extraEgress | default list)) }}
{{- end }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "trowel.metadata" $this | nindent 2 }}
  annotations: {{ toJson (merge (dict "helm.sh/hook-weight" "1") $hook) }}
spec:
  activeDeadlineSeconds: {{ add $shim.terminationGracePeriodSeconds 90 }}
  template:
    metadata:
      labels:
        {{- include "trowel.selector" $this | nindent 8 }}
        {{- if eq .Values.platform "gardener" }}
        networking.gardener.cloud/to-dns: allowed
        networking.gardener.cloud/to-runtime-apiserver: allowed
        {{- end }}
        {{- with $shim.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations: {{ toJson $shim.podAnnotations }}
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      {{- include "trowel.podSettings" . | nindent 6 }}
      nodeSelector: {{ toJson $shim.nodeSelector }}
      tolerations: {{ toJson $shim.tolerations }}
      containers:
        - name: scale
          {{- include "trowel.containerSettings" . | nindent 10 }}
          args: [scale, {{ $deployment }}, --replicas={{ $replicas }}]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 128Mi}
{{- end }}
{{- end }}
