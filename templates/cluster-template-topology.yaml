# A Cluster of the class docker-external-etcd. A class cannot make an EtcdadmCluster, so that stands beside it.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  clusterNetwork:
    pods:
      cidrBlocks: ["${POD_CIDR:=192.168.0.0/16}"]
  # The class's default supplies the variable etcdEndpoints. Set here, it would be reset by every apply.
  topology:
    classRef:
      name: docker-external-etcd
    version: "${KUBERNETES_VERSION}"
    controlPlane:
      replicas: ${CONTROL_PLANE_MACHINE_COUNT}
    workers:
      machineDeployments:
      - class: worker
        name: workers
        replicas: ${WORKER_MACHINE_COUNT}
---
apiVersion: etcdcluster.cluster.x-k8s.io/v1beta1
kind: EtcdadmCluster
metadata:
  name: "${CLUSTER_NAME}-etcd"
spec:
  clusterName: "${CLUSTER_NAME}"
  replicas: ${ETCD_MACHINE_COUNT:=3}
  infrastructureTemplate:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
    kind: DevMachineTemplate
    name: "${CLUSTER_NAME}-etcd"
  etcdadmConfigSpec:
    cloudInitConfig:
      version: "${ETCD_VERSION:=3.6.18}"
      etcdReleaseURL: ${ETCD_RELEASE_URL:=""}
    preEtcdadmCommands:
    # Without this file the Docker provider runs the user data again after a clusterctl move.
    - mkdir -p /run/cluster-api && touch /run/cluster-api/capd.bootstrap.started
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: DevMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-etcd"
spec:
  template:
    spec:
      backend:
        docker: {}
