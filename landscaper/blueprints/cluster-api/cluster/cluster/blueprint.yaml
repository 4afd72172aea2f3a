apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Blueprint
description: The Cluster object. It has succeeded once the control plane answers.

imports:
- {name: management, targetType: kubernetes-cluster}
- {name: name}
- {name: class}
- {name: version}
- {name: controlPlaneReplicas, required: false}
- {name: workers}
- {name: machinePools}
- {name: variables}
- {name: clusterNetwork}
- {name: labels}
- {name: timeout}
- {name: apiVersion}
- {name: moreExports, required: false, default: {value: []}}

exports:
- {name: workload, targetType: kubernetes-cluster}
- {name: generation, sensitive: false}

deployExecutions:
- {name: cluster, type: Jinja, file: deploy.yaml.j2}

exportExecutions:
- name: cluster
  type: Jinja
  template: |
    exports:
      generation: {{ deployitems.cluster.generation }}
      workload:
        type: landscaper.gardener.cloud/kubernetes-cluster
        secretRef: {name: {{ imports.name }}-kubeconfig, key: value}
