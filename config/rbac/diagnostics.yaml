# The manager asks the API server who a caller of its diagnostics port is, and whether to let it in.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: diagnostics
rules:
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: diagnostics
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: diagnostics}
subjects:
- {kind: ServiceAccount, namespace: etcd-system, name: manager}
