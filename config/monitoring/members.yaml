# Scrapes etcd itself, where a cluster has listen-metrics-urls on port 2381 and its Service is labelled for it.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: etcd-members
spec:
  namespaceSelector: {any: true}
  selector:
    matchLabels:
      monitoring.cluster.x-k8s.io/etcd: "true"
  # The manager writes EndpointSlices, and no Endpoints.
  serviceDiscoveryRole: EndpointSlice
  endpoints:
  - port: etcd-client
    relabelings:
    - {sourceLabels: [__address__], regex: "(.+):2379", targetLabel: __address__, replacement: "${1}:2381"}
    - {sourceLabels: [__meta_kubernetes_service_label_cluster_x_k8s_io_etcd_cluster], targetLabel: etcd_cluster}
