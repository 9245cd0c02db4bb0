# A class for Cluster API's Docker provider. Any class can use external etcd with this one's variable and patch.
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata:
  name: docker-external-etcd
spec:
  availabilityGates:
  - conditionType: EtcdAvailable
  infrastructure:
    templateRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
      kind: DevClusterTemplate
      name: docker-external-etcd
  controlPlane:
    templateRef:
      apiVersion: controlplane.cluster.x-k8s.io/v1beta2
      kind: KubeadmControlPlaneTemplate
      name: docker-external-etcd
    machineInfrastructure:
      templateRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
        kind: DevMachineTemplate
        name: docker-external-etcd-control-plane
  workers:
    machineDeployments:
    - class: worker
      bootstrap:
        templateRef:
          apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
          kind: KubeadmConfigTemplate
          name: docker-external-etcd-worker
      infrastructure:
        templateRef:
          apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
          kind: DevMachineTemplate
          name: docker-external-etcd-worker
  variables:
  - name: etcdEndpoints
    required: true
    schema:
      openAPIV3Schema:
        description: The client URLs of etcd. The etcd provider writes them, so leave them out of the Cluster's manifest.
        type: array
        minItems: 1
        items: {type: string}
        default: ["https://etcd.invalid:2379"]
  patches:
  - name: etcdEndpoints
    definitions:
    - selector:
        apiVersion: controlplane.cluster.x-k8s.io/v1beta2
        kind: KubeadmControlPlaneTemplate
        matchResources: {controlPlane: true}
      jsonPatches:
      - op: replace
        path: /spec/template/spec/kubeadmConfigSpec/clusterConfiguration/etcd/external/endpoints
        valueFrom: {variable: etcdEndpoints}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: DevClusterTemplate
metadata:
  name: docker-external-etcd
spec:
  template:
    spec:
      backend:
        docker: {}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlaneTemplate
metadata:
  name: docker-external-etcd
spec:
  template:
    spec:
      kubeadmConfigSpec:
        clusterConfiguration:
          etcd:
            external:
              # The class's patch replaces this placeholder.
              endpoints: ["https://etcd.invalid:2379"]
              caFile: /etc/kubernetes/pki/etcd/ca.crt
              certFile: /etc/kubernetes/pki/apiserver-etcd-client.crt
              keyFile: /etc/kubernetes/pki/apiserver-etcd-client.key
          apiServer:
            certSANs: [localhost, 127.0.0.1, host.docker.internal]
        initConfiguration:
          nodeRegistration:
            kubeletExtraArgs:
            # A node shares its disk with all else on the Docker host, so a full disk is no reason to evict.
            - {name: eviction-hard, value: "nodefs.available<0%,nodefs.inodesFree<0%,imagefs.available<0%"}
        joinConfiguration:
          nodeRegistration:
            kubeletExtraArgs:
            # A node shares its disk with all else on the Docker host, so a full disk is no reason to evict.
            - {name: eviction-hard, value: "nodefs.available<0%,nodefs.inodesFree<0%,imagefs.available<0%"}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: DevMachineTemplate
metadata:
  name: docker-external-etcd-control-plane
spec:
  template:
    spec:
      backend:
        docker: {}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: docker-external-etcd-worker
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs:
          # A node shares its disk with all else on the Docker host, so a full disk is no reason to evict.
          - {name: eviction-hard, value: "nodefs.available<0%,nodefs.inodesFree<0%,imagefs.available<0%"}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: DevMachineTemplate
metadata:
  name: docker-external-etcd-worker
spec:
  template:
    spec:
      backend:
        docker: {}
