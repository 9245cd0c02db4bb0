# etcd on the process hosts of "make lab".
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  availabilityGates:
  - conditionType: EtcdAvailable
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: LabCluster
    name: "${CLUSTER_NAME}"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: LabCluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  failureDomains: [a, b, c]
---
apiVersion: etcdcluster.cluster.x-k8s.io/v1beta1
kind: EtcdadmCluster
metadata:
  name: "${CLUSTER_NAME}-etcd"
spec:
  clusterName: "${CLUSTER_NAME}"
  replicas: ${ETCD_MACHINE_COUNT:=3}
  infrastructureTemplate:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: LabMachineTemplate
    name: "${CLUSTER_NAME}-etcd"
  etcdadmConfigSpec:
    # The hosts have this release in this folder, so nothing is downloaded.
    cloudInitConfig:
      version: 3.6.18
      installDir: /usr/bin
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: LabMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-etcd"
spec:
  template:
    spec:
      image:
        installedEtcd: "3.6"
