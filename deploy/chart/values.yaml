image:
  # No image is published. Build deploy/Dockerfile, and push it where the cluster can pull it.
  repository: tidegate
  # Default: the chart's appVersion, with -gpu added when gpu.enabled.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

kafka:
  brokers: kafka:9092
  topic: posts
  group: tidegate
  # Of each topic that the Job creates, and the most workers that KEDA starts. Match an existing topic of posts.
  partitions: 6
  # Default: one on each broker, up to 3.
  replicas: null
  tls:
    # Default: on when any other TLS or SASL value is set.
    enabled: null
    # A Secret with ca.crt. Default: the system's authorities.
    caSecret: ""
    # A Secret with tls.crt and tls.key, for mutual TLS.
    clientSecret: ""
  sasl:
    # PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.
    mechanism: ""
    # A Secret with username and password.
    secret: ""

# Any other key of docs/settings.md, such as source, alert_threshold or target_thresholds.
settings: {}

model:
  # A bundle's id on the Hugging Face Hub, which each pod fetches as it starts.
  hub: ""
  # A Secret with token, for a private one.
  hubSecret: ""
  # Any volume source, mounted at /models. For example: {persistentVolumeClaim: {claimName: models}}
  volume: {}
  # The bundle's folder in that volume. Null keeps the shipped model, as when the volume holds a shadow model.
  path: "."

gpu:
  enabled: false
  resource: nvidia.com/gpu
  runtimeClassName: ""
  # Where the GPU cannot be used, run on the CPU and raise an alert, in place of failing.
  fallback: false

replicas: 2
# Workers in each pod. One cannot keep a GPU busy. Give the pod a core and 512Mi for each, or more on a GPU.
processes: 1
# The model's threads follow the CPU limit, or else the request.
resources:
  requests: {cpu: 1, memory: 512Mi}
  limits: {cpu: 1, memory: 1Gi}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
env: []

topics:
  create: true

replay:
  enabled: false
  # Pods, each with its share of the partitions.
  shards: 1
  from: ""
  to: ""
  # Labels go to this topic or, if there is a claim, to labels-SHARD.FORMAT in it, where a restarted pod resumes.
  topic: posts.replayed
  claim: ""
  format: jsonl
  # More flags, such as [--model, /models/candidate].
  args: []

keda:
  enabled: false
  minReplicas: 1
  # Default: as many pods as kafka.partitions has work for, which also caps it.
  maxReplicas: null
  # The lag for which there is one worker.
  lagThreshold: 5000

serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}

prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

networkPolicy:
  enabled: false
  # Who may read the metrics.
  metricsFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  # Where Kafka is. Default: anywhere, on the ports of kafka.brokers.
  kafkaTo: []
  # Set these if the brokers advertise other ports.
  kafkaPorts: []
