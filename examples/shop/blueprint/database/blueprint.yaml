apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Blueprint

imports:
- {name: cluster, targetType: kubernetes-cluster}
- {name: password, schema: {type: string}}
- name: network
  schema:
    type: object
    required: [namespace, domain]
    properties: {namespace: {type: string}, domain: {type: string}}

exports:
- name: endpoint
  sensitive: false
  schema:
    type: object
    required: [host, port]
    properties: {host: {type: string}, port: {type: integer}}

deployExecutions:
- {name: default, type: Jinja, file: deploy.yaml.j2}

exportExecutions:
- name: default
  type: Jinja
  template: |
    exports:
      endpoint:
        host: database.{{ imports.network.domain }}
        port: {{ deployitems.postgres.port }}
