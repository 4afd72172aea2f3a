apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Blueprint
description: A service mesh, of which a cluster can have only one
imports:
- {name: cluster, targetType: kubernetes-cluster}
- {name: mutualTLS, schema: {type: boolean}, required: false, default: {value: true}}
exports:
- {name: gateway, schema: {type: string}}
deployExecutions:
- type: Jinja
  template: |
    deployItems:
    - name: mesh
      type: landscaper.gardener.cloud/kubernetes-manifest
      target: {import: cluster}
      config:
        manifests:
        - manifest: {apiVersion: v1, kind: Namespace, metadata: {name: istio-system}}
        - manifest:
            apiVersion: v1
            kind: ConfigMap
            metadata: {name: mesh, namespace: istio-system}
            data: {version: 1.9.0, mutualTLS: "{{ imports.mutualTLS }}"}
exportExecutions:
- type: Jinja
  template: |
    exports: {gateway: gateway.istio-system.svc}
