# Built from deploy/Dockerfile. Required.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# The only hosts that Targets, Sources and charts may name; * is a wildcard. Empty allows all.
allowedHosts: []
# What deleting an Installation, Fleet or Module does if it sets no deletionPolicy: uninstall, approve or orphan.
# We recommend approve, which waits for a person before a deletion destroys data.
defaultDeletionPolicy: uninstall
# Lets processes make tokens for the service accounts of selfConfig and oidcConfig Targets.
serviceAccountTargets: true
# For deployers in a fenced cluster: a Secret whose key `kubeconfig` leads to the management cluster.
# Its context must name the namespace of the release there.
managementKubeconfigSecret: ""

# Each process can override any of these.
defaults:
  replicas: 2 # for each shard; one leads
  shards: 1
  extraArgs: []
  env: []
  volumes: []
  volumeMounts: []
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    # A template that runs away may take 1 GiB before it is stopped.
    limits: {memory: 2Gi}

controller:
  enabled: true

webhook:
  enabled: true

# Keyed by a name of your choice. Besides the defaults, an entry takes:
#   entryPoint    the deployer, if not the entry's name
#   image         for a deployer of your own
#   type          its item type, so that sensitive configuration reaches it through Secrets
#   namespaces    serve only these, with Roles in only these; ["*"] is all
#   targetLabels  serve only Targets that match, such as zone=fenced or !zone
#   external      only its identity is made here; it runs in a fenced cluster
deployers:
  manifest: {enabled: true, namespaces: ["*"]}
  helm: {enabled: true, namespaces: ["*"]}
  # Modules run with this deployer's rights, so these namespaces must trust each other. Without any it is off.
  terraform: {enabled: true, namespaces: []}
  mock: {enabled: false, namespaces: ["*"]}

monitoring:
  # Both need the Prometheus operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  labels: {}
