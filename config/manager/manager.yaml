apiVersion: v1
kind: ServiceAccount
metadata:
  name: manager
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: etcd-controller-manager
  labels:
    control-plane: controller-manager
spec:
  replicas: 2
  # A new Pod may need the volume of an old one, and a manager of v0.1.0 heeds no claim.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      cluster.x-k8s.io/provider: infrastructure-etcd
      control-plane: controller-manager
  template:
    metadata:
      labels:
        cluster.x-k8s.io/provider: infrastructure-etcd
        control-plane: controller-manager
    spec:
      serviceAccountName: manager
      nodeSelector:
        kubernetes.io/os: linux
      # A management cluster may have no workers.
      tolerations:
      - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            cluster.x-k8s.io/provider: infrastructure-etcd
            control-plane: controller-manager
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            cluster.x-k8s.io/provider: infrastructure-etcd
            control-plane: controller-manager
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: manager
        image: localhost/cluster-api-provider-etcd:unreleased
        command: [/manager]
        args:
        - --leader-elect
        - --health-addr=:9440
        - --diagnostics-address=:8443
        ports:
        - {name: healthz, containerPort: 9440}
        - {name: metrics, containerPort: 8443}
        livenessProbe:
          httpGet: {path: /healthz, port: healthz}
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /readyz, port: healthz}
          timeoutSeconds: 5
        # Memory grows with the fleet, and a manager that is killed at its limit repairs nothing: see docs/fleet.md.
        resources:
          requests: {cpu: 100m, memory: 128Mi}
          limits: {memory: 2Gi}
        env:
        - name: GOMEMLIMIT
          valueFrom:
            resourceFieldRef: {resource: limits.memory}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        terminationMessagePolicy: FallbackToLogsOnError
