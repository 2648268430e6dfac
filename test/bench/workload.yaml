# A log agent of ordinary size. Defaults are written out, so that the floor sends what the controller does.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: $NAME
  labels: {app: $NAME}
spec:
  revisionHistoryLimit: 10
  selector:
    matchLabels: {app: $NAME}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    metadata:
      labels: {app: $NAME}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "2020"}
    spec:
      serviceAccount: $NAME
      serviceAccountName: $NAME
      imagePullSecrets:
      - name: $NAME
      dnsPolicy: ClusterFirst
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
      - {operator: Exists, effect: NoSchedule}
      containers:
      - name: agent
        image: $IMAGE
        imagePullPolicy: IfNotPresent
        args: [--config=/etc/agent/agent.conf, --listen=:2020]
        env:
        - name: NODE_NAME
          valueFrom:
            fieldRef: {apiVersion: v1, fieldPath: spec.nodeName}
        ports:
        - {name: metrics, containerPort: 2020, protocol: TCP}
        readinessProbe:
          httpGet: {path: /healthz, port: metrics, scheme: HTTP}
          failureThreshold: 3
          periodSeconds: 10
          successThreshold: 1
          timeoutSeconds: 1
        resources:
          requests: {cpu: 50m, memory: 64Mi}
          limits: {memory: 128Mi}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        volumeMounts:
        - {name: logs, mountPath: /var/log, readOnly: true}
        - {name: config, mountPath: /etc/agent, readOnly: true}
      volumes:
      - name: config
        configMap: {name: $NAME, defaultMode: 420}
      - name: logs
        hostPath: {path: /var/log, type: Directory}
