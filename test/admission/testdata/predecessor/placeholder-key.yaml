# The SSH key is no key.
apiVersion: etcdcluster.cluster.x-k8s.io/v1beta1
kind: EtcdadmCluster
metadata:
  name: placeholder-etcd
  namespace: clusters
spec:
  replicas: 3
  infrastructureTemplate:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: NutanixMachineTemplate
    name: placeholder-etcd-1700000000000
  etcdadmConfigSpec:
    etcdadmBuiltin: true
    format: cloud-config
    cloudInitConfig:
      version: 3.4.20
      installDir: /usr/bin
      etcdReleaseURL: https://releases.example/etcd/v3.4.20/etcd-linux-amd64-v3.4.20.tar.gz
    cipherSuites: TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256
    preEtcdadmCommands:
      - echo "{{ ds.meta_data.hostname }}" >/etc/hostname
      - hostname "{{ ds.meta_data.hostname }}"
      - printf '%s\n' "::1   localhost6" "127.0.0.1   localhost" >/etc/hosts
      - echo "127.0.0.1   {{ ds.meta_data.hostname }}" >>/etc/hosts
    users:
      - name: operator-1
        sudo: ALL=(ALL) NOPASSWD:ALL
        sshAuthorizedKeys:
          - replace-me
