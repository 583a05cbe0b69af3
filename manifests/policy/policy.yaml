# Optional, and installed once by a cluster's administrator. It holds in the namespaces labelled
# tfagent.dev/approval-policy=enforce. The approvers are the subjects of the RoleBinding tfagent-approver
# there, and not whoever has some verb: wildcard rights, such as a GitOps tool's, make no approver.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tfagent-approval
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}
  variables:
    - name: approver
      expression: >-
        params.?subjects.orValue([]).exists(s,
          s.kind == 'Group' ? s.name in request.userInfo.groups :
          s.kind == 'User' ? s.name == request.userInfo.username :
          'system:serviceaccount:' + s.?namespace.orValue(request.namespace) + ':' + s.name == request.userInfo.username)
    - name: after
      expression: object.metadata.?annotations.orValue({})
    - name: before
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
    # `preview` is left out: it would let an approver run any branch's code in the agent's pod.
    - name: requests
      expression: >-
        ['plan', 'run', 'one-off', 'approve', 'reject', 'override', 'approved-by', 'reason', 'signs', 'destroy', 'cancel', 'suspend', 'adopt']
          .map(name, 'tfagent.dev/' + name)
  validations:
    # Keeping or removing a value decides nothing, so anyone may.
    - expression: >-
        variables.approver ||
        ['tfagent.dev/approve', 'tfagent.dev/reject', 'tfagent.dev/override'].all(key,
          variables.after[?key].orValue('') in ['', variables.before[?key].orValue('')])
      reason: Forbidden
      message: only the subjects of the RoleBinding tfagent-approver can set tfagent.dev/approve, reject and override
    - expression: >-
        !variables.approver || oldObject != null &&
        object.?data == oldObject.?data &&
        object.?binaryData == oldObject.?binaryData &&
        object.?immutable == oldObject.?immutable &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        variables.after.all(key, key in variables.requests || variables.after[?key] == variables.before[?key]) &&
        variables.before.all(key, key in variables.requests || key in variables.after)
      reason: Forbidden
      message: >-
        an approver can change only the annotations tfagent.dev/plan, run, one-off, approve, reject, override,
        approved-by, reason, signs, destroy, cancel, suspend and adopt
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tfagent-approval
spec:
  policyName: tfagent-approval
  validationActions: [Deny]
  paramRef: {name: tfagent-approver, parameterNotFoundAction: Deny}
  matchResources:
    namespaceSelector:
      matchLabels: {tfagent.dev/approval-policy: enforce}
