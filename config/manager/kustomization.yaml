apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: etcd-system
resources:
- namespace.yaml
- manager.yaml
- disruption-budget.yaml
