# etcd alone, on any infrastructure provider. Apply it with that provider's cluster object, named as the Cluster,
# and its machine template, named as the EtcdadmCluster.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  availabilityGates:
  - conditionType: EtcdAvailable
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: "${INFRASTRUCTURE_KIND}Cluster"
    name: "${CLUSTER_NAME}"
---
apiVersion: etcdcluster.cluster.x-k8s.io/v1beta1
kind: EtcdadmCluster
metadata:
  name: "${CLUSTER_NAME}-etcd"
spec:
  clusterName: "${CLUSTER_NAME}"
  replicas: ${ETCD_MACHINE_COUNT:=3}
  infrastructureTemplate:
    apiVersion: "infrastructure.cluster.x-k8s.io/${INFRASTRUCTURE_API_VERSION:=v1beta2}"
    kind: "${INFRASTRUCTURE_KIND}MachineTemplate"
    name: "${CLUSTER_NAME}-etcd"
  machineTemplate:
    # Some providers choose the host's image by this, and there is no control plane to take it from.
    version: "${KUBERNETES_VERSION}"
  etcdadmConfigSpec:
    cloudInitConfig:
      version: "${ETCD_VERSION:=3.6.18}"
