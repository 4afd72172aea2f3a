# Rules for the custom kinds that conventions and CRDs do not settle, by API group. A group may start with "*.".
# A kind that is listed is known to get a status, so it waits for one even if its CRD cannot be read.
#
#   kinds     The kinds, or "*" for all others of the group.
#   silent    No status is needed.
#   optional  Its controller may be missing, so nothing that it lacks counts.
#   needs     A condition that must exist.
#   cases     The first whose `when` fits decides. If none does, conventions decide. `when` maps JSONPaths to
#             `present`, `absent`, a list of which one value is found, or `only` and a list of all that may be.
#             `awaited: false` lets a job go on, and `excused: true` also keeps it out of the item's health.

"*.crossplane.io":
- &provider-configs {kinds: [ProviderConfig, ClusterProviderConfig, ProviderConfigUsage], silent: true}
"*.services.k8s.aws":
- {kinds: ["*"], needs: ACK.ResourceSynced}
"*.upbound.io":
- *provider-configs

apiextensions.crossplane.io:
- {kinds: [Composition, CompositionRevision, EnvironmentConfig], silent: true}

argoproj.io:
- {kinds: [AnalysisRun, ApplicationSet, Experiment, Rollout, Workflow]}
- {kinds: [AnalysisTemplate, AppProject, ClusterAnalysisTemplate, ClusterWorkflowTemplate, CronWorkflow, WorkflowTemplate], silent: true}
- kinds: [Application]
  cases:
  # Without automated sync, nothing happens until somebody asks for it.
  - when: {.spec.syncPolicy.automated: absent, .status.sync.status: [OutOfSync]}
    health: Progressing
    message: it waits to be synced by hand
    excused: true

autoscaling.k8s.io:
- {kinds: [VerticalPodAutoscaler], optional: true}

bitnami.com:
- {kinds: [SealedSecret]}

cert-manager.io:
- {kinds: [Certificate, CertificateRequest, ClusterIssuer, Issuer], needs: Ready}

cluster.x-k8s.io:
# A Cluster that uses the class waits for it.
- {kinds: [ClusterClass], silent: true}
- kinds: [Cluster]
  cases:
  - when:
      .status.initialization.controlPlaneInitialized: [true]
      .status.conditions[?(@.type=="Available")].status: ["False", Unknown]
    health: Progressing
    message: it is not available; its nodes may lack a network plugin
    awaited: false
- kinds: [MachinePool]
  cases:
  # Unlike ScalingUp and ScalingDown, this phase is the work of an external autoscaler.
  - when: {.status.phase: [Scaling], '.status.conditions[?(@.type=="Ready")].status': ["True"]}
    health: Healthy

core.gardener.cloud:
- kinds: [Shoot]
  cases:
  - when: {".metadata.labels.shoot\\.gardener\\.cloud/status": [unhealthy]}
    health: Degraded
    message: Gardener has labelled it unhealthy

external-secrets.io:
- {kinds: [ClusterExternalSecret, ClusterSecretStore, ExternalSecret, PushSecret, SecretStore]}

gateway.networking.k8s.io:
- {kinds: [GatewayClass]}
- kinds: [Gateway]
  cases:
  # As with a Service, the cluster may have no load balancer.
  - when: {'.status.conditions[?(@.type=="Programmed")].reason': [AddressNotAssigned]}
    health: Progressing
    message: it has no address yet
    excused: true

grafana.integreatly.org:
- kinds: [Grafana]
  cases:
  - when: {.status.stage: [complete], .status.stageStatus: [success]}
    health: Healthy
  - when: {.status.stageStatus: [success]}
    health: Progressing
    message: its last stage is not complete yet
- kinds: [GrafanaDashboard, GrafanaDatasource, GrafanaFolder]
  cases:
  - when: {.status.NoMatchingInstances: [true]}
    health: Degraded
    message: no Grafana matches its instanceSelector
    awaited: false

kafka.strimzi.io:
- {kinds: [Kafka, KafkaBridge, KafkaConnect, KafkaConnector, KafkaMirrorMaker2, KafkaTopic, KafkaUser]}

karpenter.sh:
- {kinds: [NodeClaim], needs: Ready}

keda.sh:
- {kinds: [ScaledJob, ScaledObject], needs: Ready}
- {kinds: [ClusterTriggerAuthentication, TriggerAuthentication], silent: true}

kubevirt.io:
- {kinds: [VirtualMachine, VirtualMachineInstance], needs: Ready}

landscaper.gardener.cloud:
- kinds: [DeployItem, Fleet, Installation, Module]
  cases:
  # Its run has succeeded, and health holds no run. The job that would wait may be the one that brings the fix.
  - when: {.status.phase: [Succeeded], .status.health.state: [Degraded]}
    health: Degraded
    message: what it has deployed is Degraded; `landscaper explain` gives the cause
    awaited: false

minio.min.io:
- kinds: [Tenant]
  cases:
  - when:
      .status.currentState:
      - Another MinIO Tenant already exists in the namespace
      - Different versions across MinIO Pools
      - Pool Decommissioning Not Allowed
      - Statefulset not controlled by operator
      - Tenant credentials are not set properly
    health: Degraded
    message: the operator refuses it; see its status.currentState

monitoring.coreos.com:
- {kinds: [AlertmanagerConfig, PodMonitor, Probe, PrometheusRule, ScrapeConfig, ServiceMonitor], silent: true}

networking.istio.io:
- {kinds: ["*"], silent: true}

operators.coreos.com:
- kinds: [Subscription]
  cases:
  - when: {'.status.conditions[?(@.status=="True")].type': [InstallPlanFailed, ResolutionFailed]}
    health: Degraded
    message: its operator cannot be installed; see its conditions
  # Once the operator is installed, its plan may be deleted, and the next one may wait for approval.
  - when:
      .status.installedCSV: present
      .status.state: [AtLatestKnown]
      .status.conditions[?(@.status=="True")].type: {only: [InstallPlanMissing]}
    health: Healthy
  - when:
      .status.installedCSV: present
      .status.conditions[?(@.status=="True")].reason: {only: [RequiresApproval]}
    health: Healthy
  - when: {'.status.conditions[?(@.status=="True")].reason': [RequiresApproval]}
    health: Progressing
    message: its InstallPlan waits for approval
    awaited: false
  - when: {.status.installedCSV: absent, '.status.conditions[?(@.status=="True")]': absent}
    health: Progressing
    message: its operator is not installed yet

projectcontour.io:
- kinds: [HTTPProxy]
  cases:
  # Includes are delegated to other teams and may come later. Meanwhile the root serves its other routes.
  - when: {".status.conditions[*].errors[*].reason": {only: [IncludeNotFound]}}
    health: Healthy
  - when: {.status.currentStatus: [orphaned]}
    health: Degraded
    message: no root HTTPProxy includes it
    awaited: false

snapshot.storage.k8s.io:
- {kinds: [VolumeSnapshot, VolumeSnapshotContent]}

source.toolkit.fluxcd.io:
- kinds: [HelmRepository]
  cases:
  # It only holds an address, and no controller reports on it.
  - when: {.spec.type: [oci]}
    health: Healthy
