{{- if eq .Values.tls.source "certManager" }}
{{- $issuer := .Values.tls.certManager.issuerRef }}
{{- if not $issuer }}
{{- $issuer = dict "name" (print .Release.Name "-ca") }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "trowel.metadata" (list . "self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "trowel.metadata" (list . "ca") | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $issuer.name }}
  secretName: {{ $issuer.name }}
  duration: 87600h
  # With the same key, what the old CA signed stays valid under the renewed one.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: {{ .Release.Name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "trowel.metadata" (list . "ca") | nindent 2 }}
spec:
  ca: {secretName: {{ $issuer.name }}}
{{- end }}
{{- range $component, $usage := dict "service" "server auth" "shim" "client auth" }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "trowel.metadata" (list $ $component) | nindent 2 }}
spec:
  secretName: {{ $.Release.Name }}-{{ $component }}-tls
  dnsNames: [{{ $.Release.Name }}-{{ $component }}]
  usages: [digital signature, {{ $usage }}]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {{ toJson $issuer }}
{{- end }}
{{- end }}
