apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "trowel.shimAccount" . }}
  namespace: {{ quote .Release.Namespace }}
---
# Leader election, and the heartbeat.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-shim-leases
  namespace: {{ quote .Release.Namespace }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, patch]
---
{{ include "trowel.binding" (list . (print .Release.Name "-shim-leases") .Release.Namespace) }}
