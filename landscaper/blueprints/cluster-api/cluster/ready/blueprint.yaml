apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Blueprint
description: Waits until the cluster is ready, and any upgrade has ended

imports:
- {name: management, targetType: kubernetes-cluster}
- {name: name}
- {name: generation}
- {name: timeout}
- {name: apiVersion}

deployExecutions:
- {type: Jinja, file: deploy.yaml.j2}
