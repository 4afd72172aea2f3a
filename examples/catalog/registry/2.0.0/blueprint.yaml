apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Blueprint
description: An image registry, with an account for each consumer
bindings:
- {name: credentials, path: bindings/credentials}
imports:
- {name: cluster, targetType: kubernetes-cluster}
exports:
- {name: host, schema: {type: string}}
- {name: namespace, schema: {type: string}}
deployExecutions:
- type: Jinja
  template: |
    deployItems:
    - name: server
      type: landscaper.gardener.cloud/kubernetes-manifest
      target: {import: cluster}
      config:
        manifests:
        - manifest: {apiVersion: v1, kind: Namespace, metadata: {name: registry}}
exportExecutions:
- type: Jinja
  template: |
    exports: {host: images.registry.svc, namespace: registry}
