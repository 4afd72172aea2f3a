# Every change goes to dev, then to staging, and after an approval to production.
apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Fleet
metadata: {name: web}
spec:
  members:
  - {name: dev, labels: {stage: dev}, values: {environment: dev}}
  - {name: staging, labels: {stage: staging}, values: {environment: staging}}
  - {name: production, labels: {stage: production}, values: {environment: production}}
  rollout:
    waves:
    - {name: dev, matchLabels: {stage: dev}}
    - {name: staging, matchLabels: {stage: staging}}
    - {name: production, matchLabels: {stage: production}, approval: true}
  template:
    blueprint: {path: ../blueprints/web}
    values:
      image: nginx:1.28
      replicas: 2
    imports:
      targets: [{name: cluster, target: bootstrap}]
      data: [{name: apiToken, secretRef: {name: web-token, key: token}}]
