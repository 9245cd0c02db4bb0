# A registry mirror with its CA, and time servers.
apiVersion: etcdcluster.cluster.x-k8s.io/v1beta1
kind: EtcdadmCluster
metadata:
  name: mirror-etcd
  namespace: clusters
spec:
  replicas: 3
  infrastructureTemplate:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: TinkerbellMachineTemplate
    name: mirror-etcd-1700000000000
  etcdadmConfigSpec:
    etcdadmBuiltin: true
    format: cloud-config
    cloudInitConfig:
      version: 3.4.20
      installDir: /usr/bin
    ntp:
      enabled: true
      servers: [time.example, 192.0.2.123]
    registryMirror:
      endpoint: 192.0.2.80:5000/v2/mirror
      caCert: |
        -----BEGIN CERTIFICATE-----
        MIIBiTCCAS+gAwIBAgIUGW3FMUhvwCmwbQqS9yQRcO2xVsowCgYIKoZIzj0EAwIw
        GTEXMBUGA1UEAwwObWlycm9yLmV4YW1wbGUwIBcNMjYxMjI5MjAxMzI1WhgPMjEy
        NjEyMDUyMDEzMjVaMBkxFzAVBgNVBAMMDm1pcnJvci5leGFtcGxlMFkwEwYHKoZI
        zj0CAQYIKoZIzj0DAQcDQgAE8OqTqaNWRN5TCmRPa7gYnmcDNCe1qb90mya3391X
        61YAaMx63tQKEuavHbR/VrRmEzQD/hh2xtYQijC1QmevPaNTMFEwHQYDVR0OBBYE
        FLIecMmb+Q4o56ibbQ9lsZwSPB2QMB8GA1UdIwQYMBaAFLIecMmb+Q4o56ibbQ9l
        sZwSPB2QMA8GA1UdEwEB/wQFMAMBAf8wCgYIKoZIzj0EAwIDSAAwRQIgFejZWXnr
        +PLVokXC40irnKfT58y1FPMMWq14yUyzKgQCIQChrP3vsVSlq3Hg68ZjOqtrcvFr
        JfoL2mYoOkOqThFBjQ==
        -----END CERTIFICATE-----
