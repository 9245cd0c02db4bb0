apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  # The lab has a binding etcd-system-manager to another role, and the release must install there too.
  name: manager-binding
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: manager}
subjects:
- {kind: ServiceAccount, namespace: etcd-system, name: manager}
