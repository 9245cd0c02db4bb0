apiVersion: v1
items:
- apiVersion: etcdcluster.cluster.x-k8s.io/v1beta1
  kind: EtcdadmCluster
  metadata:
    creationTimestamp: "2026-12-29T10:26:09Z"
    finalizers:
    - etcdcluster.cluster.x-k8s.io
    generation: 2
    labels:
      cluster.x-k8s.io/cluster-name: prod
    name: prod-etcd
    namespace: prod-xvwcv
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      name: prod
      uid: 3c628de5-c331-4d1a-8dd5-81327b974dd0
    resourceVersion: "424"
    uid: a8f0bf5b-ad89-4002-a23b-63f70a8a9169
  spec:
    clusterName: prod
    controlPlane:
      handover: Manual
    etcdadmConfigSpec:
      cloudInitConfig:
        etcdReleaseSHA256: e5118400349ee9a5acf5b518f8d5ae76008fcc759ec135294f283ec32810943b
        etcdReleaseURL: http://10.100.0.1:2301
        version: 3.6.18
    infrastructureTemplate:
      apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
      kind: LabMachineTemplate
      name: prod-etcd-d4xzp
    machineTemplate:
      metadata:
        labels:
          team: storage
    replicas: 1
    rollout:
      strategy: InPlace
  status:
    caExpiry: "2036-12-29T10:26:10Z"
    certificateExpiry: "2027-12-29T10:26:15Z"
    conditions:
    - lastTransitionTime: "2026-12-29T10:26:16Z"
      message: Clients may still use earlier endpoints. Point every client at https://127.100.0.3:2379,
        then set the annotation controlplane.cluster.x-k8s.io/upgrade-complete=list-ccd0d4621c
        on the EtcdadmCluster.
      observedGeneration: 2
      reason: WaitingForHandover
      status: "True"
      type: Progressing
    - lastTransitionTime: "2026-12-29T10:26:11Z"
      message: ""
      observedGeneration: 2
      reason: NotBlocked
      status: "False"
      type: Blocked
    - lastTransitionTime: "2026-12-29T10:26:11Z"
      message: ""
      observedGeneration: 2
      reason: NotInUse
      status: "False"
      type: InUse
    - lastTransitionTime: "2026-12-29T10:26:11Z"
      message: ""
      observedGeneration: 2
      reason: NotPaused
      status: "False"
      type: Paused
    - lastTransitionTime: "2026-12-29T10:26:11Z"
      message: ""
      observedGeneration: 2
      reason: NotDeleting
      status: "False"
      type: Deleting
    - lastTransitionTime: "2026-12-29T10:26:11Z"
      message: ""
      observedGeneration: 2
      reason: NotReadyToMove
      status: "False"
      type: ReadyToMove
    - lastTransitionTime: "2026-12-29T10:26:16Z"
      message: etcd has quorum, with 2 of 2 voters healthy.
      observedGeneration: 2
      reason: Available
      status: "True"
      type: Available
    - lastTransitionTime: "2026-12-29T10:26:20Z"
      message: ""
      observedGeneration: 2
      reason: Ready
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-29T10:26:11Z"
      message: ""
      observedGeneration: 2
      reason: Valid
      status: "True"
      type: SpecValid
    - lastTransitionTime: "2026-12-29T10:26:11Z"
      message: ""
      observedGeneration: 2
      reason: Valid
      status: "True"
      type: CertificatesCurrent
    - lastTransitionTime: "2026-12-29T10:26:16Z"
      message: ""
      observedGeneration: 2
      reason: Healthy
      status: "True"
      type: MembersHealthy
    - lastTransitionTime: "2026-12-29T10:26:16Z"
      message: ""
      observedGeneration: 2
      reason: NotScalingUp
      status: "False"
      type: ScalingUp
    - lastTransitionTime: "2026-12-29T10:26:11Z"
      message: ""
      observedGeneration: 2
      reason: NotScalingDown
      status: "False"
      type: ScalingDown
    - lastTransitionTime: "2026-12-29T10:26:16Z"
      message: 'Out of date: prod-etcd-hxzff.'
      observedGeneration: 2
      reason: RollingOut
      status: "True"
      type: RollingOut
    - lastTransitionTime: "2026-12-29T10:26:11Z"
      message: ""
      observedGeneration: 2
      reason: NotRemediating
      status: "False"
      type: Remediating
    - lastTransitionTime: "2026-12-29T10:26:20Z"
      message: Clients may still use earlier endpoints. Point every client at https://127.100.0.3:2379,
        then set the annotation controlplane.cluster.x-k8s.io/upgrade-complete=list-ccd0d4621c
        on the EtcdadmCluster.
      observedGeneration: 2
      reason: WaitingForHandover
      status: "True"
      type: HandoverPending
    - lastTransitionTime: "2026-12-29T10:26:16Z"
      message: 'Out of date: prod-etcd-hxzff.'
      observedGeneration: 2
      reason: NotUpToDate
      status: "False"
      type: MachinesUpToDate
    - lastTransitionTime: "2026-12-29T10:26:11Z"
      message: No snapshots are taken. Set spec.backup.
      observedGeneration: 2
      reason: BackupNotConfigured
      status: "False"
      type: BackupHealthy
    creationComplete: true
    endpoints: https://127.100.0.3:2379
    failuresTolerated: 0
    initialized: true
    observedGeneration: 2
    ready: true
    readyReplicas: 1
    replicas: 1
    selector: cluster.x-k8s.io/cluster-name=prod,cluster.x-k8s.io/etcd-cluster=prod-etcd
    upToDateReplicas: 1
    version: 3.6.18
- apiVersion: cluster.x-k8s.io/v1beta2
  kind: Cluster
  metadata:
    creationTimestamp: "2026-12-29T10:26:09Z"
    finalizers:
    - cluster.cluster.x-k8s.io
    generation: 1
    name: prod
    namespace: prod-xvwcv
    resourceVersion: "405"
    uid: 3c628de5-c331-4d1a-8dd5-81327b974dd0
  spec:
    infrastructureRef:
      apiGroup: infrastructure.cluster.x-k8s.io
      kind: LabCluster
      name: prod
  status:
    conditions:
    - lastTransitionTime: "2026-12-29T10:26:11Z"
      message: |-
        * RemoteConnectionProbe: Remote connection not established yet
        * ControlPlaneAvailable: Please check controller logs for errors
      observedGeneration: 1
      reason: NotAvailable
      status: "False"
      type: Available
    - lastTransitionTime: "2026-12-29T10:26:11Z"
      message: Remote connection not established yet
      observedGeneration: 1
      reason: ProbeFailed
      status: "False"
      type: RemoteConnectionProbe
    - lastTransitionTime: "2026-12-29T10:26:11Z"
      message: ""
      observedGeneration: 1
      reason: Ready
      status: "True"
      type: InfrastructureReady
    - lastTransitionTime: "2026-12-29T10:26:11Z"
      message: Waiting for the first control plane machine to have status.nodeRef
        set
      observedGeneration: 1
      reason: NotInitialized
      status: "False"
      type: ControlPlaneInitialized
    - lastTransitionTime: "2026-12-29T10:26:11Z"
      message: Please check controller logs for errors
      observedGeneration: 1
      reason: InternalError
      status: Unknown
      type: ControlPlaneAvailable
    - lastTransitionTime: "2026-12-29T10:26:11Z"
      message: ""
      observedGeneration: 1
      reason: NoWorkers
      status: "True"
      type: WorkersAvailable
    - lastTransitionTime: "2026-12-29T10:26:11Z"
      message: ""
      observedGeneration: 1
      reason: NotRollingOut
      status: "False"
      type: RollingOut
    - lastTransitionTime: "2026-12-29T10:26:11Z"
      message: ""
      observedGeneration: 1
      reason: NotRemediating
      status: "False"
      type: Remediating
    - lastTransitionTime: "2026-12-29T10:26:11Z"
      message: ""
      observedGeneration: 1
      reason: NotScalingDown
      status: "False"
      type: ScalingDown
    - lastTransitionTime: "2026-12-29T10:26:11Z"
      message: ""
      observedGeneration: 1
      reason: NotScalingUp
      status: "False"
      type: ScalingUp
    - lastTransitionTime: "2026-12-29T10:26:11Z"
      message: ""
      observedGeneration: 1
      reason: NoReplicas
      status: "True"
      type: ControlPlaneMachinesReady
    - lastTransitionTime: "2026-12-29T10:26:18Z"
      message: |-
        * Machine prod-etcd-2jtfj:
          * NodeHealthy: Waiting for Cluster control plane to be initialized
          * EtcdMemberHealthy: etcd is not listening yet.
        * Machine prod-etcd-hxzff:
          * NodeHealthy: Waiting for Cluster control plane to be initialized
      observedGeneration: 1
      reason: ReadyUnknown
      status: Unknown
      type: WorkerMachinesReady
    - lastTransitionTime: "2026-12-29T10:26:11Z"
      message: ""
      observedGeneration: 1
      reason: NoReplicas
      status: "True"
      type: ControlPlaneMachinesUpToDate
    - lastTransitionTime: "2026-12-29T10:26:16Z"
      message: '* Machine prod-etcd-hxzff: The EtcdadmCluster asks for other settings,
        or another Machine.'
      observedGeneration: 1
      reason: NotUpToDate
      status: "False"
      type: WorkerMachinesUpToDate
    - lastTransitionTime: "2026-12-29T10:26:16Z"
      message: ""
      observedGeneration: 1
      reason: Available
      status: "True"
      type: EtcdAvailable
    - lastTransitionTime: "2026-12-29T10:26:10Z"
      message: ""
      observedGeneration: 1
      reason: NotPaused
      status: "False"
      type: Paused
    - lastTransitionTime: "2026-12-29T10:26:11Z"
      message: ""
      observedGeneration: 1
      reason: NotDeleting
      status: "False"
      type: Deleting
    controlPlane: {}
    deprecated:
      v1beta1:
        conditions:
        - lastTransitionTime: "2026-12-29T10:26:11Z"
          status: "True"
          type: Ready
        - lastTransitionTime: "2026-12-29T10:26:11Z"
          message: Waiting for the first control plane machine to have its status.nodeRef
            set
          reason: MissingNodeRef
          severity: Info
          status: "False"
          type: ControlPlaneInitialized
        - lastTransitionTime: "2026-12-29T10:26:11Z"
          status: "True"
          type: InfrastructureReady
    initialization:
      infrastructureProvisioned: true
    observedGeneration: 1
    phase: Provisioning
    workers: {}
- apiVersion: cluster.x-k8s.io/v1beta2
  kind: Machine
  metadata:
    annotations:
      cluster.x-k8s.io/skip-remediation: ""
      etcdcluster.cluster.x-k8s.io/added-at: "2026-12-29T10:26:19.495667696Z"
      etcdcluster.cluster.x-k8s.io/address: 127.100.0.3
      etcdcluster.cluster.x-k8s.io/agent-pin: 293b50ff46bfa342e36dbe13c6911c6582e3b5037db0ca575507b34c3c07cd8a
      etcdcluster.cluster.x-k8s.io/created-at: "2026-12-29T10:26:16.574865229Z"
      etcdcluster.cluster.x-k8s.io/host-revision: a844f4380dbdbe95
      etcdcluster.cluster.x-k8s.io/member-id: b1f66215d592eabe
      etcdcluster.cluster.x-k8s.io/revision: a2676530c99d13de
      etcdcluster.cluster.x-k8s.io/suspended: "true"
      etcdcluster.cluster.x-k8s.io/template: infrastructure.cluster.x-k8s.io/v1beta1/LabMachineTemplate/prod-etcd-d4xzp
      etcdcluster.cluster.x-k8s.io/template-keys: label:team
      machine.cluster.x-k8s.io/exclude-node-draining: ""
      machine.cluster.x-k8s.io/exclude-wait-for-node-volume-detach: ""
      pre-terminate.delete.hook.machine.cluster.x-k8s.io/etcd-member: etcdadm-cluster
    creationTimestamp: "2026-12-29T10:26:16Z"
    finalizers:
    - machine.cluster.x-k8s.io
    generation: 3
    labels:
      cluster.x-k8s.io/cluster-name: prod
      cluster.x-k8s.io/etcd-cluster: prod-etcd
      cluster.x-k8s.io/etcd-ready: "true"
      team: storage
    name: prod-etcd-2jtfj
    namespace: prod-xvwcv
    ownerReferences:
    - apiVersion: etcdcluster.cluster.x-k8s.io/v1beta1
      blockOwnerDeletion: true
      controller: true
      kind: EtcdadmCluster
      name: prod-etcd
      uid: a8f0bf5b-ad89-4002-a23b-63f70a8a9169
    resourceVersion: "428"
    uid: 2dce18f2-79fd-4a36-89f7-ade98e571d55
  spec:
    bootstrap:
      configRef:
        apiGroup: bootstrap.cluster.x-k8s.io
        kind: EtcdadmConfig
        name: prod-etcd-2jtfj
      dataSecretName: prod-etcd-2jtfj
    clusterName: prod
    deletion:
      nodeDeletionTimeoutSeconds: 10
    infrastructureRef:
      apiGroup: infrastructure.cluster.x-k8s.io
      kind: LabMachine
      name: prod-etcd-2jtfj
    providerID: lab://610e2e3d-5744-47a8-a630-566861c9db76
    readinessGates:
    - conditionType: EtcdMemberHealthy
  status:
    addresses:
    - address: 127.100.0.3
      type: InternalIP
    conditions:
    - lastTransitionTime: "2026-12-29T10:26:17Z"
      message: ""
      observedGeneration: 3
      reason: NotReady
      status: "False"
      type: Available
    - lastTransitionTime: "2026-12-29T10:26:18Z"
      message: '* NodeHealthy: Waiting for Cluster control plane to be initialized'
      observedGeneration: 3
      reason: ReadyUnknown
      status: Unknown
      type: Ready
    - lastTransitionTime: "2026-12-29T10:26:16Z"
      message: ""
      observedGeneration: 3
      reason: UpToDate
      status: "True"
      type: UpToDate
    - lastTransitionTime: "2026-12-29T10:26:16Z"
      message: ""
      observedGeneration: 3
      reason: Ready
      status: "True"
      type: BootstrapConfigReady
    - lastTransitionTime: "2026-12-29T10:26:17Z"
      message: ""
      observedGeneration: 3
      reason: Ready
      status: "True"
      type: InfrastructureReady
    - lastTransitionTime: "2026-12-29T10:26:17Z"
      message: Waiting for Cluster control plane to be initialized
      observedGeneration: 3
      reason: InspectionFailed
      status: Unknown
      type: NodeHealthy
    - lastTransitionTime: "2026-12-29T10:26:17Z"
      message: Waiting for Cluster control plane to be initialized
      observedGeneration: 3
      reason: InspectionFailed
      status: Unknown
      type: NodeReady
    - lastTransitionTime: "2026-12-29T10:26:20Z"
      message: It serves linearizable reads.
      observedGeneration: 3
      reason: Healthy
      status: "True"
      type: EtcdMemberHealthy
    - lastTransitionTime: "2026-12-29T10:26:17Z"
      message: ""
      observedGeneration: 3
      reason: NotUpdating
      status: "False"
      type: Updating
    - lastTransitionTime: "2026-12-29T10:26:16Z"
      message: ""
      observedGeneration: 3
      reason: NotPaused
      status: "False"
      type: Paused
    - lastTransitionTime: "2026-12-29T10:26:17Z"
      message: ""
      observedGeneration: 3
      reason: NotDeleting
      status: "False"
      type: Deleting
    deprecated:
      v1beta1:
        conditions:
        - lastTransitionTime: "2026-12-29T10:26:18Z"
          status: "True"
          type: Ready
        - lastTransitionTime: "2026-12-29T10:26:18Z"
          status: "True"
          type: BootstrapReady
        - lastTransitionTime: "2026-12-29T10:26:18Z"
          reason: Ready
          status: "True"
          type: InfrastructureReady
        - lastTransitionTime: "2026-12-29T10:26:17Z"
          reason: WaitingForNodeRef
          severity: Info
          status: "False"
          type: NodeHealthy
    initialization:
      bootstrapDataSecretCreated: true
      infrastructureProvisioned: true
    lastUpdated: "2026-12-29T10:26:18Z"
    observedGeneration: 1
    phase: Provisioned
- apiVersion: cluster.x-k8s.io/v1beta2
  kind: Machine
  metadata:
    annotations:
      cluster.x-k8s.io/skip-remediation: ""
      etcdcluster.cluster.x-k8s.io/added-at: "2026-12-29T10:26:15.89934946Z"
      etcdcluster.cluster.x-k8s.io/address: 127.100.0.2
      etcdcluster.cluster.x-k8s.io/agent-pin: 7ad1657a913fcb3c7a4c85905780bbe26cd3e5094a2f3c8e8b6a46ba59fd8399
      etcdcluster.cluster.x-k8s.io/created-at: "2026-12-29T10:26:12.003684236Z"
      etcdcluster.cluster.x-k8s.io/host-revision: d8c7b66801cda2d2
      etcdcluster.cluster.x-k8s.io/member-id: ae0527e549701205
      etcdcluster.cluster.x-k8s.io/released: "2026-12-29T10:26:20.111648189Z"
      etcdcluster.cluster.x-k8s.io/revision: e2c10b04ecb1a727
      etcdcluster.cluster.x-k8s.io/template: infrastructure.cluster.x-k8s.io/v1beta1/LabMachineTemplate/prod-etcd
      etcdcluster.cluster.x-k8s.io/template-keys: label:team
      machine.cluster.x-k8s.io/exclude-node-draining: ""
      machine.cluster.x-k8s.io/exclude-wait-for-node-volume-detach: ""
      pre-terminate.delete.hook.machine.cluster.x-k8s.io/etcd-member: etcdadm-cluster
    creationTimestamp: "2026-12-29T10:26:12Z"
    finalizers:
    - machine.cluster.x-k8s.io
    generation: 3
    labels:
      cluster.x-k8s.io/cluster-name: prod
      cluster.x-k8s.io/etcd-cluster: prod-etcd
      cluster.x-k8s.io/etcd-ready: "true"
      team: storage
    name: prod-etcd-hxzff
    namespace: prod-xvwcv
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      name: prod
      uid: 3c628de5-c331-4d1a-8dd5-81327b974dd0
    resourceVersion: "418"
    uid: 2acae280-bb07-465d-ab66-dbf860103955
  spec:
    bootstrap:
      configRef:
        apiGroup: bootstrap.cluster.x-k8s.io
        kind: EtcdadmConfig
        name: prod-etcd-hxzff
      dataSecretName: prod-etcd-hxzff
    clusterName: prod
    deletion:
      nodeDeletionTimeoutSeconds: 10
    infrastructureRef:
      apiGroup: infrastructure.cluster.x-k8s.io
      kind: LabMachine
      name: prod-etcd-hxzff
    providerID: lab://be0d096e-f70a-409e-8910-8dad6987ddc4
    readinessGates:
    - conditionType: EtcdMemberHealthy
  status:
    addresses:
    - address: 127.100.0.2
      type: InternalIP
    conditions:
    - lastTransitionTime: "2026-12-29T10:26:13Z"
      message: ""
      observedGeneration: 3
      reason: NotReady
      status: "False"
      type: Available
    - lastTransitionTime: "2026-12-29T10:26:14Z"
      message: '* NodeHealthy: Waiting for Cluster control plane to be initialized'
      observedGeneration: 3
      reason: ReadyUnknown
      status: Unknown
      type: Ready
    - lastTransitionTime: "2026-12-29T10:26:16Z"
      message: The EtcdadmCluster asks for other settings, or another Machine.
      observedGeneration: 3
      reason: NotUpToDate
      status: "False"
      type: UpToDate
    - lastTransitionTime: "2026-12-29T10:26:12Z"
      message: ""
      observedGeneration: 3
      reason: Ready
      status: "True"
      type: BootstrapConfigReady
    - lastTransitionTime: "2026-12-29T10:26:13Z"
      message: ""
      observedGeneration: 3
      reason: Ready
      status: "True"
      type: InfrastructureReady
    - lastTransitionTime: "2026-12-29T10:26:13Z"
      message: Waiting for Cluster control plane to be initialized
      observedGeneration: 3
      reason: InspectionFailed
      status: Unknown
      type: NodeHealthy
    - lastTransitionTime: "2026-12-29T10:26:13Z"
      message: Waiting for Cluster control plane to be initialized
      observedGeneration: 3
      reason: InspectionFailed
      status: Unknown
      type: NodeReady
    - lastTransitionTime: "2026-12-29T10:26:16Z"
      message: It serves linearizable reads.
      observedGeneration: 3
      reason: Healthy
      status: "True"
      type: EtcdMemberHealthy
    - lastTransitionTime: "2026-12-29T10:26:13Z"
      message: ""
      observedGeneration: 3
      reason: NotUpdating
      status: "False"
      type: Updating
    - lastTransitionTime: "2026-12-29T10:26:12Z"
      message: ""
      observedGeneration: 3
      reason: NotPaused
      status: "False"
      type: Paused
    - lastTransitionTime: "2026-12-29T10:26:13Z"
      message: ""
      observedGeneration: 3
      reason: NotDeleting
      status: "False"
      type: Deleting
    deprecated:
      v1beta1:
        conditions:
        - lastTransitionTime: "2026-12-29T10:26:14Z"
          status: "True"
          type: Ready
        - lastTransitionTime: "2026-12-29T10:26:14Z"
          status: "True"
          type: BootstrapReady
        - lastTransitionTime: "2026-12-29T10:26:14Z"
          reason: Ready
          status: "True"
          type: InfrastructureReady
        - lastTransitionTime: "2026-12-29T10:26:13Z"
          reason: WaitingForNodeRef
          severity: Info
          status: "False"
          type: NodeHealthy
    initialization:
      bootstrapDataSecretCreated: true
      infrastructureProvisioned: true
    lastUpdated: "2026-12-29T10:26:14Z"
    observedGeneration: 1
    phase: Provisioned
- apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
  kind: EtcdadmConfig
  metadata:
    annotations:
      etcdcluster.cluster.x-k8s.io/host-revision: a844f4380dbdbe95
      etcdcluster.cluster.x-k8s.io/revision: a2676530c99d13de
      etcdcluster.cluster.x-k8s.io/template: infrastructure.cluster.x-k8s.io/v1beta1/LabMachineTemplate/prod-etcd-d4xzp
    creationTimestamp: "2026-12-29T10:26:16Z"
    generation: 1
    labels:
      cluster.x-k8s.io/cluster-name: prod
      cluster.x-k8s.io/etcd-cluster: prod-etcd
    name: prod-etcd-2jtfj
    namespace: prod-xvwcv
    ownerReferences:
    - apiVersion: etcdcluster.cluster.x-k8s.io/v1beta1
      kind: EtcdadmCluster
      name: prod-etcd
      uid: a8f0bf5b-ad89-4002-a23b-63f70a8a9169
    - apiVersion: cluster.x-k8s.io/v1beta2
      blockOwnerDeletion: true
      controller: true
      kind: Machine
      name: prod-etcd-2jtfj
      uid: 2dce18f2-79fd-4a36-89f7-ade98e571d55
    resourceVersion: "389"
    uid: 0b5d7db0-6420-4a3b-8f53-9278fec7cc72
  spec:
    cloudInitConfig:
      etcdReleaseSHA256: e5118400349ee9a5acf5b518f8d5ae76008fcc759ec135294f283ec32810943b
      etcdReleaseURL: http://10.100.0.1:2301
      version: 3.6.18
  status:
    conditions:
    - lastTransitionTime: "2026-12-29T10:26:16Z"
      message: ""
      observedGeneration: 1
      reason: Ready
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-29T10:26:16Z"
      message: ""
      observedGeneration: 1
      reason: NotPaused
      status: "False"
      type: Paused
    dataSecretName: prod-etcd-2jtfj
    initialization:
      dataSecretCreated: true
    observedGeneration: 1
- apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
  kind: EtcdadmConfig
  metadata:
    annotations:
      etcdcluster.cluster.x-k8s.io/host-revision: d8c7b66801cda2d2
      etcdcluster.cluster.x-k8s.io/revision: e2c10b04ecb1a727
      etcdcluster.cluster.x-k8s.io/template: infrastructure.cluster.x-k8s.io/v1beta1/LabMachineTemplate/prod-etcd
    creationTimestamp: "2026-12-29T10:26:11Z"
    generation: 1
    labels:
      cluster.x-k8s.io/cluster-name: prod
      cluster.x-k8s.io/etcd-cluster: prod-etcd
    name: prod-etcd-hxzff
    namespace: prod-xvwcv
    ownerReferences:
    - apiVersion: etcdcluster.cluster.x-k8s.io/v1beta1
      kind: EtcdadmCluster
      name: prod-etcd
      uid: a8f0bf5b-ad89-4002-a23b-63f70a8a9169
    - apiVersion: cluster.x-k8s.io/v1beta2
      blockOwnerDeletion: true
      controller: true
      kind: Machine
      name: prod-etcd-hxzff
      uid: 2acae280-bb07-465d-ab66-dbf860103955
    resourceVersion: "328"
    uid: c6c7f7f8-2010-428c-91e0-3ad6b0719ac4
  spec:
    cloudInitConfig:
      etcdReleaseSHA256: e5118400349ee9a5acf5b518f8d5ae76008fcc759ec135294f283ec32810943b
      etcdReleaseURL: http://10.100.0.1:2301
      version: 3.6.18
  status:
    conditions:
    - lastTransitionTime: "2026-12-29T10:26:12Z"
      message: ""
      observedGeneration: 1
      reason: Ready
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-29T10:26:12Z"
      message: ""
      observedGeneration: 1
      reason: NotPaused
      status: "False"
      type: Paused
    dataSecretName: prod-etcd-hxzff
    initialization:
      dataSecretCreated: true
    observedGeneration: 1
- apiVersion: etcdcluster.cluster.x-k8s.io/v1beta1
  kind: EtcdMember
  metadata:
    creationTimestamp: "2026-12-29T10:26:16Z"
    generation: 2
    labels:
      cluster.x-k8s.io/cluster-name: prod
      cluster.x-k8s.io/etcd-cluster: prod-etcd
    name: prod-etcd-2jtfj
    namespace: prod-xvwcv
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Machine
      name: prod-etcd-2jtfj
      uid: 2dce18f2-79fd-4a36-89f7-ade98e571d55
    resourceVersion: "426"
    uid: 7de08540-1ecc-41dc-b89e-7a4f93c7c83e
  spec:
    suspend: true
  status:
    agentVersion: dev
    certificateExpiry: "2027-12-29T10:26:19Z"
    clientURL: https://127.100.0.3:2379
    conditions:
    - lastTransitionTime: "2026-12-29T10:26:18Z"
      message: ""
      observedGeneration: 2
      reason: Provisioned
      status: "True"
      type: Provisioned
    - lastTransitionTime: "2026-12-29T10:26:19Z"
      message: ""
      observedGeneration: 2
      reason: Installed
      status: "True"
      type: Installed
    - lastTransitionTime: "2026-12-29T10:26:20Z"
      message: It serves linearizable reads.
      observedGeneration: 2
      reason: Healthy
      status: "True"
      type: Healthy
    - lastTransitionTime: "2026-12-29T10:26:20Z"
      message: ""
      observedGeneration: 2
      reason: Joined
      status: "True"
      type: Joined
    databaseQuota: 2Gi
    databaseSize: 16Mi
    leader: false
    memberID: b1f66215d592eabe
    peerURL: https://127.100.0.3:2380
    role: Voter
    version: 3.6.18
- apiVersion: etcdcluster.cluster.x-k8s.io/v1beta1
  kind: EtcdMember
  metadata:
    creationTimestamp: "2026-12-29T10:26:12Z"
    generation: 1
    labels:
      cluster.x-k8s.io/cluster-name: prod
      cluster.x-k8s.io/etcd-cluster: prod-etcd
    name: prod-etcd-hxzff
    namespace: prod-xvwcv
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Machine
      name: prod-etcd-hxzff
      uid: 2acae280-bb07-465d-ab66-dbf860103955
    resourceVersion: "421"
    uid: e0c8f9ae-894e-4718-98a0-a38efec8c6fa
  spec: {}
  status:
    agentVersion: dev
    certificateExpiry: "2027-12-29T10:26:15Z"
    clientURL: https://127.100.0.2:2379
    conditions:
    - lastTransitionTime: "2026-12-29T10:26:13Z"
      message: ""
      observedGeneration: 1
      reason: Provisioned
      status: "True"
      type: Provisioned
    - lastTransitionTime: "2026-12-29T10:26:15Z"
      message: ""
      observedGeneration: 1
      reason: Installed
      status: "True"
      type: Installed
    - lastTransitionTime: "2026-12-29T10:26:16Z"
      message: It serves linearizable reads.
      observedGeneration: 1
      reason: Healthy
      status: "True"
      type: Healthy
    - lastTransitionTime: "2026-12-29T10:26:16Z"
      message: ""
      observedGeneration: 1
      reason: Joined
      status: "True"
      type: Joined
    databaseQuota: 2Gi
    databaseSize: 16Mi
    leader: true
    memberID: ae0527e549701205
    peerURL: https://127.100.0.2:2380
    released: true
    role: Voter
    version: 3.6.18
- apiVersion: v1
  data:
    agentCA: adb3e7a6699ecd79855cd9be3af44dd7f5f314a563919cde37a03e2f01c37f5f
    ca: 140b8c6ad1c3ab06be78e1e1b9d58bbbfa8e44f3e1b883af5a85e90a48bf4ed0
    format: "1"
    record: '{"seed":"prod-etcd-hxzff","token":"7Z3YNWSQ6CM4C3I5H37MFI7GVE","clusterID":"4f7f7ac645576aa6","endpoints":["https://127.100.0.3:2379"],"earlier":[["https://127.100.0.2:2379"]]}'
  kind: ConfigMap
  metadata:
    creationTimestamp: "2026-12-29T10:26:15Z"
    labels:
      cluster.x-k8s.io/cluster-name: prod
      cluster.x-k8s.io/etcd-cluster: prod-etcd
    name: prod-etcd-record
    namespace: prod-xvwcv
    ownerReferences:
    - apiVersion: etcdcluster.cluster.x-k8s.io/v1beta1
      blockOwnerDeletion: true
      controller: true
      kind: EtcdadmCluster
      name: prod-etcd
      uid: a8f0bf5b-ad89-4002-a23b-63f70a8a9169
    resourceVersion: "419"
    uid: b5fdae70-dfef-449d-93d8-26807fd8b928
- apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
  kind: LabMachineTemplate
  metadata:
    creationTimestamp: "2026-12-29T10:26:09Z"
    generation: 1
    name: prod-etcd
    namespace: prod-xvwcv
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      name: prod
      uid: 3c628de5-c331-4d1a-8dd5-81327b974dd0
    resourceVersion: "306"
    uid: 42463af6-260a-4517-9ee1-1314fedb635f
  spec:
    template:
      spec:
        hostKind: Process
- apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
  kind: LabMachineTemplate
  metadata:
    creationTimestamp: "2026-12-29T10:26:16Z"
    generateName: prod-etcd-
    generation: 1
    name: prod-etcd-d4xzp
    namespace: prod-xvwcv
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      name: prod
      uid: 3c628de5-c331-4d1a-8dd5-81327b974dd0
    resourceVersion: "373"
    uid: 51e5f1a2-e175-43f0-a5c1-d7d67fe0070b
  spec:
    template:
      spec:
        hostKind: Process
kind: List
metadata:
  resourceVersion: ""
