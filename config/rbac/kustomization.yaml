apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: etcd-system
# clusterctl deletes a ClusterRole or its binding only if the name begins with that of the provider's namespace.
namePrefix: etcd-system-
resources:
- role.yaml
- binding.yaml
- diagnostics.yaml
- leader-election.yaml
