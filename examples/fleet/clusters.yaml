# To upgrade all three, change `version`. To scale a pool or add one, change `workers`.
apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Fleet
metadata: {name: clusters, namespace: default}
spec:
  members:
  - {name: dev, labels: {env: dev}, values: {labels: {env: dev}}}
  - {name: staging, labels: {env: staging}, values: {labels: {env: staging}}}
  - {name: production, labels: {env: production}, values: {labels: {env: production}}}
  template:
    blueprint: {path: "builtin:cluster-api/cluster"}
    imports:
      targets: [{name: management, target: management}]
      data: [{name: class, dataRef: docker-v1}]
    exports:
      targets: [{name: cluster, target: cluster}]   # cluster-dev and so on, with the labels above
    values:
      version: v1.33.4
      workers:
        general: {class: worker, replicas: 1}
      addons:
        # A real cluster needs a network addon here too, such as a Helm item for Cilium.
        priorities:
          type: landscaper.gardener.cloud/kubernetes-manifest
          config:
            manifests:
            - manifest: {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: platform}, value: 100000}
  overrides:
  - matchLabels: {env: production}
    values:
      controlPlaneReplicas: 3
      workers: {general: {replicas: 5}}
  rollout:
    waves:
    - {name: dev, matchLabels: {env: dev}}
    - {name: staging, matchLabels: {env: staging}, soak: 10m}
    - {name: production, matchLabels: {env: production}, approval: true}
