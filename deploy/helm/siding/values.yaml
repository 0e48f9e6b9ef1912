# docs/deployment.md walks through an installation. A release needs an image, a config and a database.

image:
  # Where you pushed the image that deploy/Dockerfile builds.
  repository: ""
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The text of queues.toml: --set-file config=queues.toml. It needs [auth]. The chart overrides listen, database and
# shutdown_timeout in its [service].
config: ""
# Files to put beside it, such as schemas and templates, as NAME: TEXT. A name has no folder.
files: {}
# The pods reload a changed config or file. With false, a change replaces them.
watch: true

# Choose one.
database:
  postgres:
    # A Secret, and its key that holds postgres://USER:PASSWORD@HOST/DATABASE.
    secret: ""
    key: uri
  sqlite:
    # One replica with a volume, which stays when the release is removed. Not on NFS or SMB.
    enabled: false
    # Each queue may park 10 GiB, unless its max_parked_bytes says otherwise.
    size: 20Gi
    storageClass: ""
    existingClaim: ""

replicas: 1

# Environment variables for the config's ${NAME}, as NAME: VALUE.
env: {}
secrets:
  # The same, kept in a Secret that the chart makes. Helm stores them with the release too.
  env: {}
  # Secrets of your own, each of whose keys becomes a variable.
  envFrom: []
  # Secrets of your own, each mounted at /run/siding/NAME, for ${file:…} and tls.
  mount: []

# For file end points and directory sources. The rest of the file system is read-only.
volumes: []
volumeMounts: []

# The tries under way get 15 seconds less than this to finish, so keep it 20 above the longest end point timeout.
terminationGracePeriodSeconds: 60

# Enough for the default max_buffered. docs/guarantees.md says what large messages add.
resources:
  requests: { cpu: 100m, memory: 384Mi }
  limits: { memory: 1Gi }

# OpenShift gives a pod its user and groups, and refuses one that picks its own. "auto" asks the cluster.
openshift: auto

# How many pods a drain may take at once, where there are several.
maxUnavailable: 1

service:
  type: ClusterIP
  port: 8480
  annotations: {}

ingress:
  # Makes an Ingress, which OpenShift turns into a Route. Set service.public_url in the config to match.
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}

serviceMonitor:
  # Makes a ServiceMonitor for the Prometheus Operator: a Secret, and its key that holds a monitor's token.
  tokenSecret: ""
  tokenKey: METRICS_TOKEN
  labels: {}
  # For a config with service.tls.
  tlsConfig: {}

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}

# Topics and a user, worked out from the config. Strimzi's operators must watch the release's namespace.
strimzi:
  # The name of the Kafka resource.
  cluster: ""
  # The config's provider that stands for it. Queues, sources and end points on any other are left out.
  provider: kafka
  # kafka.strimzi.io/v1beta2 before Strimzi 0.49.
  apiVersion: kafka.strimzi.io/v1
  topics:
    # A KafkaTopic for each queue's topic, which stays when the release is removed. Strimzi applies it to a topic
    # that exists already, too.
    create: false
    # A sequential queue's topic has 1. Adding partitions moves keys, which breaks their order.
    partitions: 3
    # The broker's default, if 0.
    replicas: 0
    config:
      # The default max_message_size, and 128 KiB for key and headers.
      max.message.bytes: "10616832"
    # For one topic, as TOPIC: { partitions, replicas, config }.
    overrides: {}
  user:
    # A KafkaUser with the least ACLs. With scram-sha-512 the pods get KAFKA_USERNAME and KAFKA_PASSWORD. With tls,
    # name its Secret in secrets.mount.
    create: false
    authentication: scram-sha-512
    # The queues that `siding send`, the API and the console may write to. Those of sources need not be named.
    sendTo: []
