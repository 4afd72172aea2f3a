# Built from deploy/Dockerfile. Required.
image: ""
# Runs each process on the smaller image whose tag is that of `image` with -core, -manifest, -helm or -terraform.
splitImages: false
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# The only hosts that Targets, Sources and charts may name; * is a wildcard. Empty allows all.
allowedHosts: []
# What deleting an Installation, Fleet or Module does if it sets no deletionPolicy: approve, uninstall or orphan.
# With approve, a deletion waits for a person before it destroys data.
defaultDeletionPolicy: approve

# Whether signatures of component versions are verified where an Installation asks for it (DoNotEnforce, the
# default), required of every root (Enforce), or ignored (Disabled).
signaturePolicy: ""
# Item types whose deployers cannot read spec.configRef. They get sensitive values in spec.config, which viewers can read.
plainTypes: []
# How to judge the health of kinds, for all items, in the form of an item's readinessChecks.cel.
healthRules: []
# Adds the Service landscaper-receiver, for the webhooks of git hosts and registries.
receiver: false
# Lets processes make tokens for the service accounts of identities and of selfConfig and oidcConfig Targets, and
# lets items give their pods a service account.
serviceAccountTargets: true
identity:
  # Replaces the addresses of the clouds' services, such as aws-sts: "https://sts-fips.{region}.amazonaws.com".
  endpoints: {}
  # For aws, gcp and azure, the hosts besides the cloud's own that may get its tokens; * is a wildcard.
  hosts: {}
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
  # runAsUser, runAsGroup and fsGroup. Without them, the platform or else the image decides.
  runAs: {}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    # A template that runs away may take 1 GiB before it is stopped.
    limits: {memory: 2Gi}

controller:
  enabled: true

webhook:
  enabled: true

# The web view for a team. It acts as whoever has signed in. It needs url, and issuer, clientID and secretName.
ui:
  enabled: false
  # Where browsers reach it, such as https://landscaper.example.com. Notifications link to it.
  url: ""
  # The redirect URI to register with the OpenID provider is the URL with /auth/callback.
  oidc:
    issuer: ""
    clientID: ""
    # A Secret in the release's namespace, with the key clientSecret, and ca.crt if the issuer has a private CA.
    secretName: ""
    # The claims that name a person's Kubernetes user and groups, and what is put before those names.
    usernameClaim: email
    usernamePrefix: ""
    groupsClaim: groups
    groupsPrefix: ""
    # Replaces the scopes that the view asks for.
    scopes: []
  # The only groups that it may impersonate, with their prefix. Empty allows all.
  groups: []
  # Leads the host of the URL to the Service landscaper-ui.
  ingress:
    enabled: false
    className: ""
    annotations: {}
    # Leave it empty if the ingress controller or a load balancer has the certificate.
    tlsSecretName: ""

# Keyed by a name of your choice. Besides the defaults, an entry takes:
#   entryPoint    the deployer, if not the entry's name
#   image         for a deployer of your own
#   type          its item type, if it reads spec.configRef and publishes no schema that says so
#   namespaces    serve only these, with Roles in only these; ["*"] is all
#   targetLabels  serve only Targets that match, such as zone=fenced or !zone
#   external      only its identity is made here; it runs in a fenced cluster
#   pod           lets it start pods in the items' namespaces, with these settings on top of podDefaults
deployers:
  manifest: {enabled: true, namespaces: ["*"]}
  helm: {enabled: true, namespaces: ["*"]}
  terraform:
    enabled: true
    # Without any namespace it is off.
    namespaces: []
    # With `pod`, every module runs in a pod in its own namespace. With `deployer`, modules run with this
    # deployer's rights, so its namespaces must trust each other, and an apply ends with its container.
    runner: pod
    # The https URL of a network mirror for providers, or the path of a filesystem mirror in a volume.
    providerMirror: ""
  # Whoever may write Installations in its namespaces can then run pods there.
  container: {enabled: false, namespaces: ["*"]}
  mock: {enabled: false, namespaces: ["*"]}

# For the pods of containers and of Terraform modules. Volumes and pull secrets must exist in the item's
# namespace. It also takes image, labels, annotations, priorityClassName and runtimeClassName, and runAs
# in place of the pods' usual IDs. With `runAs: {}`, the default on OpenShift, the platform assigns them.
podDefaults:
  env: []
  volumes: []
  volumeMounts: []
  imagePullSecrets: []
  nodeSelector: {}
  tolerations: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 2Gi}

monitoring:
  # Both need the Prometheus operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  # Three more series for each root Installation, Fleet and Module, with its namespace and name.
  rootNames: false
  labels: {}
