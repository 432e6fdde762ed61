# Bind this role to whoever runs `trowel prune`.
# Made from charts/trowel by scripts/render-rbac. The tests run with exactly these.
# For `trowel prune`. It reads credentials, and deletes in the cloud with them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trowel-prune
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
    resourceNames: ["kubermatic"]
    verbs: [get]
  # The record of what it has deleted.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
