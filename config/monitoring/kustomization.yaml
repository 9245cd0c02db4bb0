# Needs the Prometheus Operator's CRDs, so it is no part of the provider's components. See docs/monitoring.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: etcd-system
resources:
- manager.yaml
- members.yaml
- alerts.yaml
configMapGenerator:
- name: etcd-dashboard
  files: [dashboard.json]
  options:
    disableNameSuffixHash: true
    labels: {grafana_dashboard: "1"}
