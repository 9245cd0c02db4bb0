cloudInitConfig: {version: 3.6.18}
preEtcdadmCommands: [pre one, pre two]
etcdadmInstallCommands: [install]
postEtcdadmCommands: [post one, post two]
users:
- name: ops
  gecos: "Ops: on call"
  groups: adm, audit
  primaryGroup: staff
  homeDir: /srv/ops
  shell: /bin/bash
  passwdFrom: {secret: {name: s, key: passwd}}
  lockPassword: false
  sudo: ALL=(ALL) NOPASSWD:ALL
  sshAuthorizedKeys: [key one, key two]
- {name: former, inactive: true, passwd: $6$other}
files:
- {path: /etc/motd, owner: "root:root", permissions: "0600", append: true, content: "hello\n"}
- {path: /etc/empty}
- {path: /etc/packed, encoding: base64, content: "aGVs bG8="}
- {path: /etc/binary, contentFrom: {secret: {name: s, key: binary}}}
- {path: /etc/audited, owner: "root:audit"}
- {path: /etc/audited, append: true, content: more}
- {path: /srv/ops/notes, owner: ops}
- {path: /data/readme}
ntp: {enabled: true, servers: [time.example]}
diskSetup:
  partitions:
  - {device: /dev/sdb, layout: true, overwrite: true, tableType: gpt}
  - {device: /dev/sdc}
  filesystems:
  - {device: /dev/sdb, filesystem: ext4, label: data, partition: auto, overwrite: true, replaceFS: ntfs, extraOpts: [-m, "0"]}
mounts:
- [LABEL=data, /data, ext4, defaults, "0", "2"]
