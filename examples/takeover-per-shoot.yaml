# The admission policies for `trowel shim gardener --takeover per-shoot`, under the account in rbac.yaml.
# Made from charts/trowel by scripts/render-rbac. The tests run with exactly these.
# Lets only one of Trowel and the Go extension work on each Infrastructure and Worker. See docs/reference/takeover.md.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: trowel-owner
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [extensions.gardener.cloud]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: ["infrastructures","infrastructures/status","workers","workers/status"]
  matchConditions:
    - name: served
      expression: >-
        object.spec.type in ["openstack","metal","aws"] && object.spec.?class.orValue('shoot') == 'shoot'
  variables:
    - name: byShim
      expression: request.userInfo.username == "system:serviceaccount:trowel:shim"
    - name: byGo
      expression: >-
        !variables.byShim && request.userInfo.username.startsWith("system:serviceaccount:extension-")
    - name: toStatus
      expression: request.?subResource.orValue('') == 'status'
    - name: oldState
      expression: oldObject.?status.?lastOperation.?state.orValue('')
    - name: newState
      expression: object.?status.?lastOperation.?state.orValue('')
    - name: inPass
      expression: variables.oldState == 'Processing'
    - name: sameOperation
      expression: object.?status.?lastOperation == oldObject.?status.?lastOperation
    - name: owned
      expression: oldObject.metadata.?labels[?'trowel/owned'].hasValue()
    - name: staysOwned
      expression: object.metadata.?labels[?'trowel/owned'].hasValue()
    - name: marked
      expression: oldObject.?status.?resources.orValue([]).exists(r, r.name == 'trowel-owned')
    # Where the namespace has no label yet, a Shoot is wanted if it has just arrived from a seed where Trowel had it.
    - name: wanted
      expression: >-
        namespaceObject.metadata.?labels[?'trowel/wanted'].hasValue()
        ? namespaceObject.metadata.labels['trowel/wanted'] == 'true'
        : variables.oldState == '' && variables.marked
    - name: healthCheck
      expression: >-
        variables.toStatus && request.kind.kind == 'Worker' && variables.sameOperation &&
        ['state', 'providerStatus'].all(field, object.?status[?field] == oldObject.?status[?field])
    # On metal-stack, a Worker that is left to the Go extension writes its Infrastructure's state.
    - name: byGosWorker
      expression: "false"
  validations:
    # The shim makes a dry run of this write, to see that the policy is at work.
    - message: trowel-takeover=per-shoot
      reason: Forbidden
      expression: >-
        !variables.byShim || !object.metadata.?annotations[?'trowel/policy-check'].hasValue()
    # In a Shoot that is wanted, the Go extension may end its pass, but begin no other.
    - message: Trowel has this Shoot
      reason: Forbidden
      expression: >-
        !variables.byGo || variables.healthCheck || variables.byGosWorker || !variables.owned &&
        (!variables.wanted || variables.inPass && (variables.sameOperation || variables.newState != 'Processing'))
    # A retry that reads its own old Processing from its cache would run without the state showing it. An empty patch
    # must pass on a Worker, as a health check, and on metal-stack, whose Worker always patches its Infrastructure.
    - message: an operation must begin by writing the state Processing
      reason: Forbidden
      expression: >-
        !variables.byGo || !variables.toStatus || variables.inPass || variables.newState != variables.oldState ||
        variables.sameOperation &&
        (request.kind.kind == 'Worker' || object.spec.type == 'metal' || object.?status != oldObject.?status)
    - message: the owner cannot change while an operation is in the state Processing
      reason: Forbidden
      expression: variables.owned == variables.staysOwned || !variables.inPass || variables.byShim
    # The shim may only remove the marker that a migration has left there.
    - message: the Go extension has this Shoot
      reason: Forbidden
      expression: >-
        !variables.byShim || variables.owned || variables.staysOwned ||
        variables.marked && variables.toStatus && variables.sameOperation
    - message: the shim may change the owner only as the namespace's label trowel/wanted says
      reason: Forbidden
      expression: variables.owned == variables.staysOwned || !variables.byShim || variables.staysOwned == variables.wanted
---
# Keeps a pass of the Go extension that does not show in the state away from the machines of a Worker that Trowel has.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: trowel-machines
spec:
  # A fault in this policy must not stop machine-controller-manager.
  failurePolicy: Ignore
  paramKind: {apiVersion: extensions.gardener.cloud/v1alpha1, kind: Worker}
  matchConstraints:
    namespaceSelector:
      matchLabels: {trowel/wanted: "true"}
    resourceRules:
      - apiGroups: [machine.sapcloud.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: ["*/*"]
        scope: Namespaced
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [secrets]
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [deployments/scale]
        resourceNames: [machine-controller-manager]
  matchConditions:
    - name: by-go
      expression: >-
        request.userInfo.username != "system:serviceaccount:trowel:shim" && request.userInfo.username.startsWith("system:serviceaccount:extension-")
  variables:
    - name: labels
      expression: >-
        (request.operation == 'DELETE' ? oldObject : object).metadata.?labels.orValue({})
  validations:
    # Of the Secrets, only those of the MachineClasses are Trowel's.
    - message: Trowel has these machines
      reason: Forbidden
      expression: >-
        request.resource.resource == 'secrets' &&
        ['gardener.cloud/purpose', 'garden.sapcloud.io/purpose'].all(key, variables.labels[?key].orValue('') != 'machineclass')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: trowel-owner
spec:
  policyName: trowel-owner
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: trowel-machines
spec:
  policyName: trowel-machines
  validationActions: [Deny]
  paramRef:
    selector:
      matchExpressions: [{key: trowel/owned, operator: Exists}]
    parameterNotFoundAction: Allow
