# A cluster is not ready before its network addon is, and exports appear only on success. Hence three parts.
apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Blueprint
description: A Cluster API cluster with a managed topology, and its addons

imports:
- {name: management, targetType: kubernetes-cluster}
- {name: class, schema: {type: string}}
- {name: version, schema: {type: string, pattern: '^v\d+\.\d+\.\d+'}}
- {name: name, required: false, schema: {type: string}}
# A managed control plane has no replicas, so there is no default. Null undoes the value of a Fleet's template.
- {name: controlPlaneReplicas, required: false, schema: {type: [integer, "null"], minimum: 1}}
- name: workers
  required: false
  default: {value: {}}
  schema:
    type: object
    additionalProperties:
      type: object
      required: [class]
      additionalProperties: false
      properties:
        class: {type: string}
        replicas: {type: integer, minimum: 0}
        failureDomain: {type: string}
        metadata: {type: object}
        variables: {type: object}
- name: machinePools
  required: false
  default: {value: {}}
  schema:
    type: object
    additionalProperties:
      type: object
      required: [class]
      additionalProperties: false
      properties:
        class: {type: string}
        replicas: {type: integer, minimum: 0}
        failureDomains: {type: array, items: {type: string}}
        metadata: {type: object}
        variables: {type: object}
- {name: variables, required: false, default: {value: {}}, schema: {type: object}}
- {name: clusterNetwork, required: false, default: {value: {}}, schema: {type: object}}
- {name: labels, required: false, default: {value: {}}, schema: {type: object, additionalProperties: {type: string}}}
- name: addons
  required: false
  default: {value: {}}
  schema: {type: object, additionalProperties: {type: object, required: [type]}}
- {name: timeout, required: false, default: {value: 1h}, schema: {type: string}}
- name: apiVersion
  required: false
  default: {value: v1beta2}
  schema: {enum: [v1beta2, v1beta1]}

exports:
- {name: cluster, targetType: kubernetes-cluster}

importExecutions:
- type: Jinja
  template: |
    bindings: {name: {{ imports.name | default(installation.name) }}}

subinstallations:
- name: cluster
  blueprint: {path: cluster}
  imports:
    targets: [{name: management, target: management}]
    data:
    - {name: name, dataRef: name}
    - {name: class, dataRef: class}
    - {name: version, dataRef: version}
    - {name: controlPlaneReplicas, dataRef: controlPlaneReplicas}
    - {name: workers, dataRef: workers}
    - {name: machinePools, dataRef: machinePools}
    - {name: variables, dataRef: variables}
    - {name: clusterNetwork, dataRef: clusterNetwork}
    - {name: labels, dataRef: labels}
    - {name: timeout, dataRef: timeout}
    - {name: apiVersion, dataRef: apiVersion}
  exports:
    targets: [{name: workload, target: workload}]
    data: [{name: generation, dataRef: generation}]

- name: addons
  blueprint: {path: addons}
  imports:
    targets: [{name: workload, target: workload}]
    data: [{name: addons, dataRef: addons}]

- name: ready
  blueprint: {path: ready}
  dependsOn: [addons]
  imports:
    targets: [{name: management, target: management}]
    data:
    - {name: name, dataRef: name}
    - {name: generation, dataRef: generation}
    - {name: timeout, dataRef: timeout}
    - {name: apiVersion, dataRef: apiVersion}

exportExecutions:
- type: Jinja
  template: |
    exports:
      cluster:
        type: landscaper.gardener.cloud/kubernetes-cluster
        secretRef: {name: {{ imports.name }}-kubeconfig, key: value}
        labels: {{ imports.labels }}
