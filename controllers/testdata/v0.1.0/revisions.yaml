- config: {}
  hostRevision: 5492fae34b4fbcb8
  name: only defaults
  revision: 5492fae34b4fbcb8
  settings: da4dadd4fa67a6aee979cd6dfe26b045b61b0cc06a87959e3a749dc5e55bb12b
  template:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: VSphereMachineTemplate
    name: prod-etcd
- config:
    cloudInitConfig:
      version: v3.5.23
  hostRevision: 5492fae34b4fbcb8
  name: a version with a v
  revision: f8b50df7e5bc8e33
  settings: 53a762cdcffdfa182131faa7248a1ab4272ed22d7ce88c63f00c109fa36d8471
  template:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: VSphereMachineTemplate
    name: prod-etcd
- config:
    files:
    - path: /etc/empty
    ntp: {}
    users:
    - name: ops
  hostRevision: 4c0ccfd13bf26b15
  name: empty parts
  revision: 4c0ccfd13bf26b15
  settings: da4dadd4fa67a6aee979cd6dfe26b045b61b0cc06a87959e3a749dc5e55bb12b
  template:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: VSphereMachineTemplate
    name: prod-etcd
- config:
    bottlerocketConfig:
      any: thing
    certBundles:
    - data: data-141
      name: name-140
    cipherSuites: ciphersuites-127
    cloudInitConfig:
      etcdReleaseSHA256: etcdreleasesha256-79
      etcdReleaseURL: etcdreleaseurl-78
      installDir: installdir-80
      version: version-77
    diskSetup:
      filesystems:
      - device: device-157
        extraOpts:
        - extraopts-164
        filesystem: filesystem-158
        label: label-159
        overwrite: true
        partition: partition-160
        replaceFS: replacefs-162
      partitions:
      - device: device-151
        layout: true
        overwrite: true
        tableType: tabletype-154
    etcdadmBuiltin: true
    etcdadmInstallCommands:
    - etcdadminstallcommands-126
    extraArgs:
      key-145: value-146
    files:
    - append: true
      content: content-108
      contentFrom:
        secret:
          key: key-113
          name: name-112
      encoding: encoding-106
      owner: owner-104
      path: path-103
      permissions: permissions-105
    format: format-75
    mounts:
    - - mounts-167
    ntp:
      enabled: true
      servers:
      - servers-117
    postEtcdadmCommands:
    - postetcdadmcommands-123
    preEtcdadmCommands:
    - preetcdadmcommands-121
    proxy:
      httpProxy: httpproxy-130
      httpsProxy: httpsproxy-131
      noProxy:
      - noproxy-133
    registryMirror:
      caCert: cacert-137
      endpoint: endpoint-136
    users:
    - gecos: gecos-84
      groups: groups-85
      homeDir: homedir-86
      inactive: true
      lockPassword: true
      name: name-83
      passwd: passwd-89
      passwdFrom:
        secret:
          key: key-94
          name: name-93
      primaryGroup: primarygroup-95
      shell: shell-88
      sshAuthorizedKeys:
      - sshauthorizedkeys-100
      sudo: sudo-98
  hostRevision: 73516869729ad525
  name: every field
  revision: 01c75bafd8396980
  settings: 3ab9f93cac1caf441a98de0e750ae66954a0bd085069f314030334277d1b21d9
  stableEndpoints:
  - https://etcd.example:2379
  template:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: VSphereMachineTemplate
    name: prod-etcd
