apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Blueprint

localTypes:
  endpoint:
    type: object
    required: [host, port]
    properties: {host: {type: string}, port: {type: integer}}

imports:
- {name: cluster, targetType: kubernetes-cluster}
- {name: namespace, schema: {type: string}}
- {name: database, schema: {$ref: "local://endpoint"}}
- {name: cache, schema: {$ref: "local://endpoint"}}
- {name: password, schema: {type: string}}
- {name: replicas, schema: {type: integer}, required: false, default: {value: 1}}

exports:
- {name: url, schema: {type: string}, sensitive: false}

deployExecutions:
- {name: default, type: Jinja, file: deploy.yaml.j2}

exportExecutions:
- name: default
  type: Jinja
  template: |
    exports:
      url: http://storefront.{{ imports.namespace }}.svc.cluster.local
