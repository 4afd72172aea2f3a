apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Installation
metadata: {name: ingress}
spec:
  blueprint: {path: ../blueprints/ingress}
  values: {className: public}
  imports:
    targets: [{name: cluster, target: bootstrap}]
  exports:
    data: [{name: className, dataRef: ingress-class}]
---
apiVersion: landscaper.gardener.cloud/v1alpha1
kind: ExportGrant
metadata: {name: tenants}
spec:
  keys: [ingress-class]
  to: {namespaceSelector: {matchLabels: {tenant: "true"}}}
