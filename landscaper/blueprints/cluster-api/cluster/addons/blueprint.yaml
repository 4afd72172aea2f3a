apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Blueprint
description: Items for the workload cluster

imports:
- {name: workload, targetType: kubernetes-cluster}
- {name: addons}

deployExecutions:
- type: Jinja
  template: |
    deployItems:
    {% for name, item in imports.addons | dictsort %}
    - {{ dict(item, name=name, target={"import": "workload"}) }}
    {% endfor %}
