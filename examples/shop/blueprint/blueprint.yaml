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
  forward: {imports: [cluster, namespace], exports: [network]}

- name: password
  blueprint: {path: password}
  exports:
    data: [{name: password, dataRef: database-password}]

- name: database
  blueprint: {path: database}
  forward: {imports: [cluster, network]}
  imports:
    data: [{name: password, dataRef: database-password}]
  exports:
    data: [{name: endpoint, dataRef: database}]

- name: cache
  blueprint: {path: cache}
  forward: {imports: [cluster, network]}
  imports:
    data: [{name: megabytes, dataRef: cacheMegabytes}]
  exports:
    data: [{name: endpoint, dataRef: cache}]

- name: application
  blueprint: {path: application}
  forward: {imports: [cluster, database, cache, replicas], exports: [url]}
  imports:
    data:
    - {name: namespace, dataRef: network, jsonPath: .namespace}
    - {name: password, dataRef: database-password}
