---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  labels:
    clusterctl.cluster.x-k8s.io: ""
  name: etcdrestores.etcdcluster.cluster.x-k8s.io
spec:
  group: etcdcluster.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: EtcdRestore
    listKind: EtcdRestoreList
    plural: etcdrestores
    shortNames:
    - etcdr
    singular: etcdrestore
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.etcdClusterName
      name: Etcd cluster
      type: string
    - jsonPath: .spec.source.type
      name: Source
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.revision
      name: Revision
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Complete")].message
      name: Status
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: |-
          EtcdRestore takes a cluster back to a snapshot, to a moment of its continuous backup, or to what a surviving member holds.
          All later writes are lost. A name runs once for a cluster.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: EtcdRestoreSpec says what to restore, and from what.
            properties:
              etcdClusterName:
                description: etcdClusterName is the EtcdadmCluster, in the same namespace.
                  It cannot change.
                maxLength: 63
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: 'etcdClusterName cannot change: create another EtcdRestore'
                  rule: self == oldSelf
              fencing:
                description: fencing says what becomes of hosts whose agent does not
                  answer. It may change while the restore runs.
                properties:
                  poweredOff:
                    description: poweredOff names Machines whose hosts you know to
                      be off for good. They are deleted, and not waited for.
                    items:
                      maxLength: 253
                      type: string
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: set
                  timeoutSeconds:
                    description: |-
                      timeoutSeconds is how long their agents have to answer, once the source is verified. Then their Machines are
                      deleted, with the data on them, and the restore waits until the hosts are gone. It defaults to 30. 0 deletes none.
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                type: object
              source:
                description: source is the data to go back to. It cannot change.
                properties:
                  allowUnauthenticated:
                    description: |-
                      allowUnauthenticated accepts a snapshot that no known key has signed, as when the key is lost.
                      Whoever can write to the storage may have made such a snapshot.
                    type: boolean
                  name:
                    description: name is that of the EtcdSnapshot that stored the
                      snapshot. The object need not exist any more.
                    maxLength: 253
                    minLength: 1
                    type: string
                  revision:
                    description: revision is the last one to restore.
                    format: int64
                    maximum: 9007199254740991
                    minimum: 1
                    type: integer
                  time:
                    description: time is the moment to go back to. No write that was
                      made after it is restored.
                    format: date-time
                    not:
                      maxLength: 0
                    pattern: ^[0-9-]{10}T[0-9:]{8}([.,][0-9]+)?(Z|[+-]([01][0-9]|2[0-4]):([0-5][0-9]|60))$
                    type: string
                  type:
                    description: type is Snapshot, Latest, PointInTime or Survivor.
                    enum:
                    - Snapshot
                    - Latest
                    - Survivor
                    - PointInTime
                    type: string
                required:
                - type
                type: object
                x-kubernetes-validations:
                - message: 'source cannot change: create another EtcdRestore'
                  rule: self == oldSelf
                - message: set name with the type Snapshot, and with no other
                  rule: has(self.name) == (self.type == 'Snapshot')
                - message: set either time or revision with the type PointInTime,
                    and with no other
                  rule: 'self.type == ''PointInTime'' ? has(self.time) != has(self.revision)
                    : !has(self.time) && !has(self.revision)'
            required:
            - etcdClusterName
            - source
            type: object
          status:
            description: EtcdRestoreStatus says how far the restore has come, and
              what it went back to.
            properties:
              conditions:
                description: conditions holds Complete.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      not:
                        maxLength: 0
                      pattern: ^[0-9-]{10}T[0-9:]{8}([.,][0-9]+)?(Z|[+-]([01][0-9]|2[0-4]):([0-5][0-9]|60))$
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              phase:
                description: phase is Pending, Running, Completed or Failed. A restore
                  that failed has stopped nothing.
                enum:
                - Pending
                - Running
                - Completed
                - Failed
                type: string
              restoredTo:
                description: restoredTo is the moment that the cluster went back to.
                  Every write from before it was kept.
                format: date-time
                not:
                  maxLength: 0
                pattern: ^[0-9-]{10}T[0-9:]{8}([.,][0-9]+)?(Z|[+-]([01][0-9]|2[0-4]):([0-5][0-9]|60))$
                type: string
              revision:
                description: revision is the last revision that was kept.
                format: int64
                type: integer
              source:
                description: source is the snapshot or the Machine that the data comes
                  from.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
