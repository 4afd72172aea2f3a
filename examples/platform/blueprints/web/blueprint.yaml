apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Blueprint
description: The web application, in one environment
version: 1.0.0

imports:
- {name: cluster, targetType: kubernetes-cluster}
- {name: environment, schema: {type: string}}
- {name: image, schema: {type: string}}
- {name: replicas, schema: {type: integer, minimum: 1}, required: false, default: {value: 1}}
- {name: apiToken, schema: {type: string}}

deployExecutions:
- name: default
  type: Jinja
  template: |
    {% set namespace = "web-" ~ imports.environment %}
    deployItems:
    - name: main
      type: landscaper.gardener.cloud/kubernetes-manifest
      target: {import: cluster}
      config:
        namespace: {{ namespace }}
        manifests:
        - manifest: {apiVersion: v1, kind: Namespace, metadata: {name: {{ namespace }} }}
        - manifest:
            apiVersion: v1
            kind: Secret
            metadata: {name: web}
            stringData: {API_TOKEN: {{ imports.apiToken }} }
        - manifest:
            apiVersion: apps/v1
            kind: Deployment
            metadata: {name: web}
            spec:
              replicas: {{ imports.replicas }}
              selector: {matchLabels: {app: web}}
              template:
                metadata: {labels: {app: web}}
                spec:
                  containers:
                  - name: web
                    image: {{ imports.image }}
                    envFrom: [{secretRef: {name: web}}]
