{{- if (.Values.pruneRole).enabled -}}
# For `trowel prune`. It reads credentials, and deletes in the cloud with them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-prune
rules:
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get]
  # The search for leftovers begins as a reconcile does, by looking for Terraformer.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [extensions.gardener.cloud]
    resources: [infrastructures, workers, clusters]
    verbs: [get, list]
  - apiGroups: [kubermatic.k8c.io]
    resources: [clusters, seeds]
    verbs: [get, list]
  # To see whether the cluster that lends its credentials is paused.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [{{ quote .Values.shim.kubermatic.namespace }}]
    verbs: [get]
  # The record of what it has deleted.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
{{- include "trowel.commandBinding" (list . "prune" .Values.pruneRole) }}
{{- end }}
