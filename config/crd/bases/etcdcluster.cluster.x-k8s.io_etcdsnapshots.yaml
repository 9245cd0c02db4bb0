---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  labels:
    clusterctl.cluster.x-k8s.io: ""
  name: etcdsnapshots.etcdcluster.cluster.x-k8s.io
spec:
  group: etcdcluster.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: EtcdSnapshot
    listKind: EtcdSnapshotList
    plural: etcdsnapshots
    shortNames:
    - etcds
    singular: etcdsnapshot
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.etcdClusterName
      name: Etcd cluster
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Stored")].status
      name: Stored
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
        description: EtcdSnapshot takes one snapshot of a cluster into its backup
          storage. Deleting it leaves the stored snapshot.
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
            description: EtcdSnapshotSpec says what to take a snapshot of.
            properties:
              etcdClusterName:
                description: etcdClusterName is the EtcdadmCluster, in the same namespace.
                  It needs backup.storage.
                maxLength: 63
                minLength: 1
                type: string
            required:
            - etcdClusterName
            type: object
            x-kubernetes-validations:
            - message: 'spec cannot change: create another EtcdSnapshot'
              rule: self == oldSelf
          status:
            description: EtcdSnapshotStatus describes the stored snapshot.
            properties:
              conditions:
                description: conditions holds Complete and, once that is true, Stored.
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
              disputed:
                description: disputed is true if the members held different data,
                  and no majority agreed with the one that was copied.
                type: boolean
              location:
                description: location is where it is stored, as a URL.
                type: string
              phase:
                description: phase is Pending, Running, Completed or Failed.
                enum:
                - Pending
                - Running
                - Completed
                - Failed
                type: string
              purpose:
                description: purpose is scheduled, manual, continuous, pre-upgrade
                  or pre-restore. Retention counts each apart.
                type: string
              revision:
                description: revision is one that the snapshot holds. It may hold
                  a few later ones.
                format: int64
                maximum: 9007199254740991
                minimum: 0
                type: integer
              sizeBytes:
                description: sizeBytes is its size before compression.
                format: int64
                maximum: 9007199254740991
                minimum: 0
                type: integer
              storedBytes:
                description: storedBytes is its size in storage.
                format: int64
                maximum: 9007199254740991
                minimum: 0
                type: integer
              takenAt:
                description: takenAt is the moment that the snapshot shows.
                format: date-time
                not:
                  maxLength: 0
                pattern: ^[0-9-]{10}T[0-9:]{8}([.,][0-9]+)?(Z|[+-]([01][0-9]|2[0-4]):([0-5][0-9]|60))$
                type: string
              version:
                description: version is the etcd version of the member that it came
                  from.
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: 'metadata.name becomes part of a file name: use at most 180 characters'
          rule: self.metadata.name.size() <= 180
    served: true
    storage: true
    subresources:
      status: {}
