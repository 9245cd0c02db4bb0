# A CRD's own rules cannot see metadata.namespace, so this one needs a policy.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: template-namespace.etcdcluster.cluster.x-k8s.io
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [etcdcluster.cluster.x-k8s.io]
      apiVersions: ["*"]
      resources: [etcdadmclusters]
      operations: [CREATE, UPDATE]
  variables:
  - name: wanted
    expression: object.spec.infrastructureTemplate.?namespace.orValue('')
  # An object that is older than this policy must still be able to scale, and to lose its finalizer.
  - name: unchanged
    expression: oldObject != null && oldObject.spec.infrastructureTemplate.?namespace.orValue('') == variables.wanted
  validations:
  - expression: variables.wanted in ['', request.namespace] || variables.unchanged
    messageExpression: >-
      'spec.infrastructureTemplate.namespace is ' + variables.wanted + ', but the template must be in ' +
      request.namespace + ': copy it there, and leave the field out'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: template-namespace.etcdcluster.cluster.x-k8s.io
spec:
  policyName: template-namespace.etcdcluster.cluster.x-k8s.io
  validationActions: [Deny]
