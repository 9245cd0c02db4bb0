# Commands that installed etcdadm, and a script of several lines.
apiVersion: etcdcluster.cluster.x-k8s.io/v1beta1
kind: EtcdadmCluster
metadata:
  name: commands-etcd
  namespace: clusters
spec:
  replicas: 3
  infrastructureTemplate:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta3
    kind: CloudStackMachineTemplate
    name: commands-etcd-1700000000000
  etcdadmConfigSpec:
    etcdadmBuiltin: false
    format: cloud-config
    cloudInitConfig:
      version: 3.4.20
      installDir: /usr/bin
      etcdReleaseURL: https://releases.example/etcd/v3.4.20/etcd-linux-amd64-v3.4.20.tar.gz
    etcdadmInstallCommands:
      - echo etcdadm is in the image
    preEtcdadmCommands:
      - >-
        if [ ! -d /data ] ;
          then
            mkdir /data && echo "$(date) on {{ ds.meta_data.hostname }}" >>/data/made < /dev/null ;
        fi
