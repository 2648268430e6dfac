# What the DaemonSet in workload.yaml needs, in the order in which it is created. Each agent has its own.
apiVersion: v1
kind: Secret
metadata:
  name: $NAME
  labels: {app: $NAME}
type: kubernetes.io/dockerconfigjson
data:
  .dockerconfigjson: $DOCKER_CONFIG
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: $NAME
  labels: {app: $NAME}
automountServiceAccountToken: true
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: $NAME
  labels: {app: $NAME}
rules:
- apiGroups: [""]
  resources: [namespaces, nodes, nodes/proxy, nodes/stats, pods]
  verbs: [get, list, watch]
- apiGroups: [apps]
  resources: [daemonsets, deployments, replicasets, statefulsets]
  verbs: [get, list, watch]
- apiGroups: [batch]
  resources: [cronjobs, jobs]
  verbs: [get, list, watch]
- apiGroups: ["", events.k8s.io]
  resources: [events]
  verbs: [create, patch]
- nonResourceURLs: [/metrics]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: $NAME
  labels: {app: $NAME}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $NAME}
subjects:
- {kind: ServiceAccount, name: $NAME, namespace: bench}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: $NAME
  labels: {app: $NAME}
data:
  agent.conf: |
    [SERVICE]
        Flush               5
        Log_Level           info
        Parsers_File        /etc/agent/parsers.conf
        HTTP_Server         On
        HTTP_Port           2020
        Health_Check        On
        storage.path        /var/log/$NAME/buffer

    [INPUT]
        Name                tail
        Tag                 kube.*
        Path                /var/log/containers/*.log
        Exclude_Path        /var/log/containers/$NAME-*.log
        DB                  /var/log/$NAME/positions.db
        multiline.parser    docker, cri
        Mem_Buf_Limit       16MB
        Skip_Long_Lines     On
        Refresh_Interval    10

    [INPUT]
        Name                systemd
        Tag                 host.*
        Systemd_Filter      _SYSTEMD_UNIT=kubelet.service
        Systemd_Filter      _SYSTEMD_UNIT=containerd.service
        Read_From_Tail      On

    [FILTER]
        Name                kubernetes
        Match               kube.*
        Merge_Log           On
        Keep_Log            Off
        K8S-Logging.Parser  On
        K8S-Logging.Exclude On
        Annotations         Off

    [FILTER]
        Name                modify
        Match               *
        Add                 node ${NODE_NAME}
        Add                 agent $NAME

    [OUTPUT]
        Name                http
        Match               *
        Host                logs.example.com
        Port                443
        URI                 /ingest/$NAME
        Format              json_lines
        Compress            gzip
        tls                 On
        Retry_Limit         5
  parsers.conf: |
    [PARSER]
        Name        json
        Format      json
        Time_Key    time
        Time_Format %Y-%m-%dT%H:%M:%S.%L%z

    [PARSER]
        Name        klog
        Format      regex
        Regex       ^(?<level>[IWEF])(?<time>\d{4} \S+) +(?<pid>\d+) (?<source>[^\]]+)\] (?<message>.*)
        Time_Key    time
        Time_Format %m%d %H:%M:%S.%L
