# A whole agent. The test replaces the words in capitals.
apiVersion: v1
kind: ServiceAccount
metadata: {name: AGENT, namespace: NAMESPACE}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: AGENT}
rules:
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: AGENT}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: AGENT}
subjects:
- {kind: ServiceAccount, name: AGENT, namespace: NAMESPACE}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: AGENT, namespace: NAMESPACE}
data:
  version: "VERSION"
  # JSON encoders differ in how they write these characters, and a digest depends on that.
  filter: "a < b && c > \"d\" \\ / \t\b\f\x01 é \u2028 \U0001F600"
binaryData:
  key: AAH/
---
apiVersion: v1
kind: Secret
metadata: {name: AGENT, namespace: NAMESPACE}
type: kubernetes.io/dockerconfigjson
stringData:
  .dockerconfigjson: '{"auths":{}}'
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: AGENT
  namespace: NAMESPACE
  labels: {team: platform}
spec:
  selector:
    matchLabels: {app: AGENT}
  template:
    metadata:
      labels: {app: AGENT}
    spec:
      serviceAccountName: AGENT
      imagePullSecrets: [{name: AGENT}]
      containers:
      - name: agent
        image: example.com/agent:VERSION
        resources:
          requests: {cpu: 10m, memory: 32Mi}
        volumeMounts:
        - {name: config, mountPath: /etc/agent}
      volumes:
      - name: config
        configMap: {name: AGENT}
