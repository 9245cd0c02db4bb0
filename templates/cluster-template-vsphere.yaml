# Kubernetes with external etcd on vSphere. A member keeps its address, so DHCP must not change those of the hosts.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  clusterNetwork:
    pods:
      cidrBlocks: ["${POD_CIDR:=192.168.0.0/16}"]
  availabilityGates:
  - conditionType: EtcdAvailable
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: VSphereCluster
    name: "${CLUSTER_NAME}"
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: KubeadmControlPlane
    name: "${CLUSTER_NAME}-control-plane"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: VSphereCluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  server: "${VSPHERE_SERVER}"
  thumbprint: "${VSPHERE_TLS_THUMBPRINT}"
  identityRef: {kind: Secret, name: "${CLUSTER_NAME}-vcenter"}
  controlPlaneEndpoint: {host: "${CONTROL_PLANE_ENDPOINT_IP}", port: 6443}
  # With the feature NodeAntiAffinity, the vSphere provider fails every worker that no MachineSet owns, as etcd's are.
  disableClusterModule: true
---
apiVersion: v1
kind: Secret
metadata:
  name: "${CLUSTER_NAME}-vcenter"
stringData:
  # Block scalars keep quotes and backslashes as they are.
  username: |-
    ${VSPHERE_USERNAME}
  password: |-
    ${VSPHERE_PASSWORD}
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
    kind: VSphereMachineTemplate
    name: "${CLUSTER_NAME}-etcd"
  etcdadmConfigSpec:
    cloudInitConfig:
      version: "${ETCD_VERSION:=3.6.18}"
    users:
    - name: ops
      sudo: ALL=(ALL) NOPASSWD:ALL
      sshAuthorizedKeys: ["${VSPHERE_SSH_AUTHORIZED_KEY}"]
    preEtcdadmCommands:
    - hostnamectl set-hostname "{{ ds.meta_data.hostname }}"
    - echo "127.0.1.1 {{ ds.meta_data.hostname }}" >>/etc/hosts
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: VSphereMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-etcd"
spec:
  template:
    spec:
      server: "${VSPHERE_SERVER}"
      thumbprint: "${VSPHERE_TLS_THUMBPRINT}"
      datacenter: "${VSPHERE_DATACENTER}"
      datastore: "${VSPHERE_DATASTORE}"
      folder: "${VSPHERE_FOLDER}"
      resourcePool: "${VSPHERE_RESOURCE_POOL}"
      template: "${VSPHERE_TEMPLATE}"
      numCPUs: 2
      memoryMiB: 8192
      network:
        devices:
        - {networkName: "${VSPHERE_NETWORK}", dhcp4: true}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: "${CLUSTER_NAME}-control-plane"
spec:
  replicas: ${CONTROL_PLANE_MACHINE_COUNT}
  version: "${KUBERNETES_VERSION}"
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: VSphereMachineTemplate
        name: "${CLUSTER_NAME}-control-plane"
  kubeadmConfigSpec:
    clusterConfiguration:
      etcd:
        external:
          # The provider replaces this placeholder before the first control-plane Machine is made.
          endpoints: ["https://etcd.invalid:2379"]
          caFile: /etc/kubernetes/pki/etcd/ca.crt
          certFile: /etc/kubernetes/pki/apiserver-etcd-client.crt
          keyFile: /etc/kubernetes/pki/apiserver-etcd-client.key
      controllerManager:
        extraArgs:
        - {name: cloud-provider, value: external}
    initConfiguration:
      nodeRegistration:
        name: "{{ ds.meta_data.hostname }}"
        kubeletExtraArgs:
        - {name: cloud-provider, value: external}
    joinConfiguration:
      nodeRegistration:
        name: "{{ ds.meta_data.hostname }}"
        kubeletExtraArgs:
        - {name: cloud-provider, value: external}
    users:
    - name: ops
      sudo: ALL=(ALL) NOPASSWD:ALL
      sshAuthorizedKeys: ["${VSPHERE_SSH_AUTHORIZED_KEY}"]
    preKubeadmCommands:
    - hostnamectl set-hostname "{{ ds.meta_data.hostname }}"
    - echo "127.0.1.1 {{ ds.meta_data.hostname }}" >>/etc/hosts
    # On the first host admin.conf has no rights until kubeadm has reached the API server, through kube-vip.
    - >-
      test ! -f /run/kubeadm/kubeadm.yaml ||
      sed -i 's|path: /etc/kubernetes/admin|path: /etc/kubernetes/super-admin|' /etc/kubernetes/manifests/kube-vip.yaml
    files:
    - path: /etc/kubernetes/manifests/kube-vip.yaml
      content: |
        apiVersion: v1
        kind: Pod
        metadata: {name: kube-vip, namespace: kube-system}
        spec:
          hostNetwork: true
          hostAliases:
          - {ip: 127.0.0.1, hostnames: [kubernetes]}
          containers:
          - name: kube-vip
            image: "${KUBE_VIP_IMAGE:=ghcr.io/kube-vip/kube-vip:v0.8.7}"
            args: [manager]
            env:
            - {name: address, value: "${CONTROL_PLANE_ENDPOINT_IP}"}
            - {name: port, value: "6443"}
            - {name: cp_enable, value: "true"}
            - {name: vip_arp, value: "true"}
            - {name: vip_cidr, value: "32"}
            - {name: vip_leaderelection, value: "true"}
            securityContext:
              capabilities: {add: [NET_ADMIN, NET_RAW]}
            volumeMounts:
            - {name: kubeconfig, mountPath: /etc/kubernetes/admin.conf, readOnly: true}
          volumes:
          - name: kubeconfig
            hostPath: {path: /etc/kubernetes/admin.conf, type: File}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: VSphereMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-control-plane"
spec:
  template:
    spec:
      server: "${VSPHERE_SERVER}"
      thumbprint: "${VSPHERE_TLS_THUMBPRINT}"
      datacenter: "${VSPHERE_DATACENTER}"
      datastore: "${VSPHERE_DATASTORE}"
      folder: "${VSPHERE_FOLDER}"
      resourcePool: "${VSPHERE_RESOURCE_POOL}"
      template: "${VSPHERE_TEMPLATE}"
      numCPUs: 2
      memoryMiB: 8192
      network:
        devices:
        - {networkName: "${VSPHERE_NETWORK}", dhcp4: true}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: "${CLUSTER_NAME}-workers"
spec:
  clusterName: "${CLUSTER_NAME}"
  replicas: ${WORKER_MACHINE_COUNT}
  selector:
    matchLabels:
      cluster.x-k8s.io/deployment-name: "${CLUSTER_NAME}-workers"
  template:
    metadata:
      labels:
        cluster.x-k8s.io/deployment-name: "${CLUSTER_NAME}-workers"
    spec:
      clusterName: "${CLUSTER_NAME}"
      version: "${KUBERNETES_VERSION}"
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: "${CLUSTER_NAME}-workers"
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: VSphereMachineTemplate
        name: "${CLUSTER_NAME}-workers"
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: "${CLUSTER_NAME}-workers"
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          name: "{{ ds.meta_data.hostname }}"
          kubeletExtraArgs:
          - {name: cloud-provider, value: external}
      users:
      - name: ops
        sudo: ALL=(ALL) NOPASSWD:ALL
        sshAuthorizedKeys: ["${VSPHERE_SSH_AUTHORIZED_KEY}"]
      preKubeadmCommands:
      - hostnamectl set-hostname "{{ ds.meta_data.hostname }}"
      - echo "127.0.1.1 {{ ds.meta_data.hostname }}" >>/etc/hosts
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: VSphereMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-workers"
spec:
  template:
    spec:
      server: "${VSPHERE_SERVER}"
      thumbprint: "${VSPHERE_TLS_THUMBPRINT}"
      datacenter: "${VSPHERE_DATACENTER}"
      datastore: "${VSPHERE_DATASTORE}"
      folder: "${VSPHERE_FOLDER}"
      resourcePool: "${VSPHERE_RESOURCE_POOL}"
      template: "${VSPHERE_TEMPLATE}"
      numCPUs: 2
      memoryMiB: 8192
      network:
        devices:
        - {networkName: "${VSPHERE_NETWORK}", dhcp4: true}
