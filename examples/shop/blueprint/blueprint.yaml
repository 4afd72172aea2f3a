# A diamond: the database and the cache need the network, and the application needs both.
# Terraform makes the password, Helm installs the database with it, and the rest is plain manifests.
apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Blueprint

imports:
- {name: cluster, targetType: kubernetes-cluster}
- {name: namespace, schema: {type: string}}
- {name: cacheMegabytes, schema: {type: integer, minimum: 1}}
- {name: replicas, schema: {type: integer, minimum: 0}}

exports:
- {name: url, schema: {type: string}, sensitive: false}

subinstallations:
- name: network
  blueprint: {path: network}
  imports:
    targets: [{name: cluster, target: cluster}]
    data: [{name: namespace, dataRef: namespace}]
  exports:
    data: [{name: network, dataRef: network}]

- name: password
  blueprint: {path: password}
  exports:
    data: [{name: password, dataRef: database-password}]

- name: database
  blueprint: {path: database}
  imports:
    targets: [{name: cluster, target: cluster}]
    data:
    - {name: network, dataRef: network}
    - {name: password, dataRef: database-password}
  exports:
    data: [{name: endpoint, dataRef: database}]

- name: cache
  blueprint: {path: cache}
  imports:
    targets: [{name: cluster, target: cluster}]
    data:
    - {name: network, dataRef: network}
    - {name: megabytes, dataRef: cacheMegabytes}
  exports:
    data: [{name: endpoint, dataRef: cache}]

- name: application
  blueprint: {path: application}
  imports:
    targets: [{name: cluster, target: cluster}]
    data:
    - {name: namespace, dataRef: network, jsonPath: .namespace}
    - {name: database, dataRef: database}
    - {name: password, dataRef: database-password}
    - {name: cache, dataRef: cache}
    - {name: replicas, dataRef: replicas}
  exports:
    data: [{name: url, dataRef: url}]

exportExecutions:
- name: default
  type: Jinja
  template: |
    exports:
      url: {{ dataobjects.url }}
