apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Blueprint
description: One item, given as values

imports:
- {name: cluster, targetType: kubernetes-cluster}
- name: item
  required: false
  schema: {type: object, required: [type]}

deployExecutions:
- type: Jinja
  template: |
    {% if imports.item is defined %}
    deployItems: [{{ dict(imports.item, name="main", target={"import": "cluster"}) }}]
    {% else %}
    deployItems: []
    {% endif %}
