apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Blueprint
description: An application runtime
requires:
- {module: istio, version: ">=1.9"}
- {module: registry, version: ^2, binding: credentials}
imports:
- {name: cluster, targetType: kubernetes-cluster}
- {name: domain, schema: {type: string}, required: false, default: {value: example.com}}
deployExecutions:
- type: Jinja
  template: |
    deployItems:
    - name: platform
      type: landscaper.gardener.cloud/kubernetes-manifest
      target: {import: cluster}
      config:
        manifests:
        - manifest: {apiVersion: v1, kind: Namespace, metadata: {name: kyma}}
        - manifest:
            apiVersion: v1
            kind: Secret
            metadata: {name: settings, namespace: kyma}
            stringData:
              domain: {{ imports.domain }}
              gateway: {{ imports.istio.gateway }}
              registry: {{ imports.registry.host }}
              user: {{ imports.registry.user }}
              password: {{ imports.registry.password }}
