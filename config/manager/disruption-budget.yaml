apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: etcd-controller-manager
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      cluster.x-k8s.io/provider: infrastructure-etcd
      control-plane: controller-manager
