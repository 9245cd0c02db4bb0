apiVersion: v1
kind: Service
metadata:
  name: etcd-controller-manager-metrics
  labels:
    app.kubernetes.io/name: cluster-api-provider-etcd
spec:
  clusterIP: None
  selector:
    cluster.x-k8s.io/provider: infrastructure-etcd
    control-plane: controller-manager
  ports:
  - {name: metrics, port: 8443, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: etcd-controller-manager
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: cluster-api-provider-etcd
  endpoints:
  - port: metrics
    scheme: https
    # The label "namespace" is the cluster's, not the manager's.
    honorLabels: true
    authorization:
      credentials: {name: metrics-reader-token, key: token}
    # The manager makes up its certificate. So Prometheus sends a token whose one right is to read metrics, not its own.
    tlsConfig: {insecureSkipVerify: true}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: metrics-reader
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: metrics-reader-token
  annotations:
    kubernetes.io/service-account.name: metrics-reader
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: etcd-system-metrics-reader
rules:
- nonResourceURLs: [/metrics]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: etcd-system-metrics-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: etcd-system-metrics-reader}
subjects:
- {kind: ServiceAccount, namespace: etcd-system, name: metrics-reader}
