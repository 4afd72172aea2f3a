apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Blueprint

imports:
- {name: cluster, targetType: kubernetes-cluster}
- {name: namespace, schema: {type: string}}

exports:
- name: network
  schema:
    type: object
    required: [namespace, domain]
    properties: {namespace: {type: string}, domain: {type: string}}

deployExecutions:
- {name: default, type: Jinja, file: deploy.yaml.j2}

exportExecutions:
- name: default
  type: Jinja
  template: |
    exports:
      network:
        namespace: {{ imports.namespace }}
        domain: {{ imports.namespace }}.svc.cluster.local
