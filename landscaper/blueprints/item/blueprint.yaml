apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Blueprint
description: One item, given as values

imports:
- {name: cluster, targetType: kubernetes-cluster, required: false}
- name: item
  required: false
  schema: {type: object, required: [type]}

exports:
- {name: result}

deployExecutions:
- type: Jinja
  template: |
    {% if imports.item is defined %}
    {% set place = {"target": {"import": "cluster"}} if imports.cluster is defined else {} %}
    deployItems: [{{ dict(imports.item, name="main", **place) }}]
    {% else %}
    deployItems: []
    {% endif %}

exportExecutions:
- type: Jinja
  template: |
    exports: {result: {{ deployitems.main | default({}) }} }
