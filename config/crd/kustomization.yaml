apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- bases/bootstrap.cluster.x-k8s.io_etcdadmconfigs.yaml
- bases/etcdcluster.cluster.x-k8s.io_etcdadmclusters.yaml
- bases/etcdcluster.cluster.x-k8s.io_etcdmembers.yaml
- bases/etcdcluster.cluster.x-k8s.io_etcdrestores.yaml
- bases/etcdcluster.cluster.x-k8s.io_etcdsnapshots.yaml
- ../admission
