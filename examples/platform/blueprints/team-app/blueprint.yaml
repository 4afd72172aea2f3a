apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Blueprint
description: A tenant's application, which uses what the platform exports

imports:
- {name: cluster, targetType: kubernetes-cluster}
- {name: ingressClass, schema: {type: string}}

deployExecutions:
- name: default
  type: Jinja
  template: |
    deployItems:
    - name: main
      type: landscaper.gardener.cloud/kubernetes-manifest
      target: {import: cluster}
      config:
        namespace: {{ installation.namespace }}
        manifests:
        - manifest:
            apiVersion: v1
            kind: ConfigMap
            metadata: {name: app}
            data: {ingressClass: {{ imports.ingressClass }} }
