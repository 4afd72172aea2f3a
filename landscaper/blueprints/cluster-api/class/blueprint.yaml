apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Blueprint
description: A ClusterClass with its templates

imports:
- {name: management, targetType: kubernetes-cluster}
- {name: name, required: false, schema: {type: string}}
- {name: spec, schema: {type: object}}
- {name: templates, required: false, default: {value: []}, schema: {type: array, items: {type: object}}}
- name: apiVersion
  required: false
  default: {value: v1beta2}
  schema: {enum: [v1beta2, v1beta1]}

exports:
- {name: class, schema: {type: string}, sensitive: false}

deployExecutions:
- type: Jinja
  template: |
    deployItems:
    - name: class
      type: landscaper.gardener.cloud/kubernetes-manifest
      target: {import: management}
      config:
        namespace: {{ installation.namespace }}
        manifests:
        {% for template in imports.templates %}
        - manifest: {{ template }}
        {% endfor %}
        - manifest:
            apiVersion: cluster.x-k8s.io/{{ imports.apiVersion }}
            kind: ClusterClass
            metadata: {name: {{ imports.name | default(installation.name) }}}
            spec: {{ imports.spec }}

exportExecutions:
- type: Jinja
  template: |
    exports: {class: {{ imports.name | default(installation.name) }}}
