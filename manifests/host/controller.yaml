apiVersion: apps/v1
kind: Deployment
metadata:
  name: daemonfleet-controller
  namespace: daemonfleet-system
  labels: {app.kubernetes.io/name: daemonfleet}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: daemonfleet, daemonfleet.io/controller: daemonfleet-controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: daemonfleet, daemonfleet.io/controller: daemonfleet-controller}
      annotations:
        # Here and not in args, because kustomize can rewrite an image only where it is a whole value.
        daemonfleet.io/hold-image: daemonfleet
    spec:
      serviceAccountName: daemonfleet-controller
      nodeSelector: {kubernetes.io/os: linux}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app.kubernetes.io/name: daemonfleet, daemonfleet.io/controller: daemonfleet-controller}
      containers:
      - name: controller
        image: daemonfleet
        command: [/daemonfleet, controller]
        args:
        - --registry-namespace=$(POD_NAMESPACE)
        - --hold-image=$(HOLD_IMAGE)
        - --metrics-bind-address=:8080
        - --health-probe-bind-address=:8081
        env:
        - name: POD_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
        - name: HOLD_IMAGE
          valueFrom: {fieldRef: {fieldPath: "metadata.annotations['daemonfleet.io/hold-image']"}}
        # Without a memory limit, the kubelet gives the node's allocatable memory.
        - name: GOMEMLIMIT
          valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: "1"}}
        ports:
        - {name: metrics, containerPort: 8080}
        - {name: probes, containerPort: 8081}
        livenessProbe:
          httpGet: {path: /healthz, port: probes}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: probes}
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          requests: {cpu: 50m, memory: 128Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        terminationMessagePolicy: FallbackToLogsOnError
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: daemonfleet-controller
  namespace: daemonfleet-system
  labels: {app.kubernetes.io/name: daemonfleet}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: daemonfleet, daemonfleet.io/controller: daemonfleet-controller}
