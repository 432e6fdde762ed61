{{- if include "trowel.hasTakeoverPolicy" . }}
{{- $gardener := .Values.shim.gardener }}
{{- $mode := include "trowel.takeover" . }}
{{- $shim := printf "system:serviceaccount:%s:%s" .Release.Namespace (include "trowel.shimAccount" .) | toJson }}
{{- $go := $gardener.goExtensionUserPrefix | default "system:serviceaccount:extension-" | toJson }}
{{- $locksEveryShoot := and (eq $mode "all") (gt (int .Values.shim.replicas) 0) }}
{{- $resources := list }}
{{- range list "infrastructure" "worker" }}
  {{- if not (has . $gardener.disableControllers) }}
    {{- $resources = concat $resources (list (print . "s") (print . "s/status")) }}
  {{- end }}
{{- end -}}
# Lets only one of Trowel and the Go extension work on each Infrastructure and Worker. See docs/reference/takeover.md.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .Release.Name }}-owner
  {{- if $locksEveryShoot }}
  labels: {trowel/locks-every-shoot: "true"}
  {{- end }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [extensions.gardener.cloud]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: {{ toJson $resources }}
  matchConditions:
    - name: served
      expression: >-
        object.spec.type in {{ toJson $gardener.types }} && object.spec.?class.orValue('shoot') == 'shoot'
  variables:
    - name: byShim
      expression: request.userInfo.username == {{ $shim }}
    - name: byGo
      expression: >-
        !variables.byShim && request.userInfo.username.startsWith({{ $go }})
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
    {{- if eq $mode "all" }}
    # While no shim is meant to run, the Go extension is locked out only of what Trowel has already.
    - name: wanted
      expression: "{{ $locksEveryShoot }}"
    {{- else }}
    # Where the namespace has no label yet, a Shoot is wanted if it has just arrived from a seed where Trowel had it.
    - name: wanted
      expression: >-
        namespaceObject.metadata.?labels[?'trowel/wanted'].hasValue()
        ? namespaceObject.metadata.labels['trowel/wanted'] == 'true'
        : variables.oldState == '' && variables.marked
    {{- end }}
    - name: healthCheck
      expression: >-
        variables.toStatus && request.kind.kind == 'Worker' && variables.sameOperation &&
        ['state', 'providerStatus'].all(field, object.?status[?field] == oldObject.?status[?field])
    # On metal-stack, a Worker that is left to the Go extension writes its Infrastructure's state.
    - name: byGosWorker
      {{- if has "workers" $resources }}
      expression: "false"
      {{- else }}
      expression: variables.toStatus && object.spec.type == 'metal' && variables.sameOperation
      {{- end }}
  validations:
    # The shim makes a dry run of this write, to see that the policy is at work.
    - message: trowel-takeover={{ $mode }}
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
    {{- if eq $mode "per-shoot" }}
    # The shim may only remove the marker that a migration has left there.
    - message: the Go extension has this Shoot
      reason: Forbidden
      expression: >-
        !variables.byShim || variables.owned || variables.staysOwned ||
        variables.marked && variables.toStatus && variables.sameOperation
    {{- end }}
    - message: the shim may change the owner only as the namespace's label trowel/wanted says
      reason: Forbidden
      expression: variables.owned == variables.staysOwned || !variables.byShim || variables.staysOwned == variables.wanted
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .Release.Name }}-owner
spec:
  policyName: {{ .Release.Name }}-owner
  validationActions: [Deny]
{{- if has "workers" $resources }}
---
# Keeps a pass of the Go extension that does not show in the state away from the machines of a Worker that Trowel has.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .Release.Name }}-machines
spec:
  # A fault in this policy must not stop machine-controller-manager.
  failurePolicy: Ignore
  paramKind: {apiVersion: extensions.gardener.cloud/v1alpha1, kind: Worker}
  matchConstraints:
    {{- if eq $mode "per-shoot" }}
    namespaceSelector:
      matchLabels: {trowel/wanted: "true"}
    {{- end }}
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
        request.userInfo.username != {{ $shim }} && request.userInfo.username.startsWith({{ $go }})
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
  name: {{ .Release.Name }}-machines
spec:
  policyName: {{ .Release.Name }}-machines
  validationActions: [Deny]
  paramRef:
    selector:
      matchExpressions: [{key: trowel/owned, operator: Exists}]
    parameterNotFoundAction: Allow
{{- end }}
{{- end }}
