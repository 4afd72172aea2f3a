# What the screenshot shows around the example shop. The mock deployer stands in for a DNS provider that refuses.
apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Installation
metadata: {name: dns, namespace: default}
spec:
  imports: {data: [{name: url, dataRef: shop-url}]}
  exports: {data: [{name: host, dataRef: host}]}
  blueprint:
    inline:
      filesystem:
        blueprint.yaml: |
          imports: [{name: url}]
          exports: [{name: host}]
          deployExecutions:
          - type: Jinja
            template: |
              deployItems:
              - {name: record, type: landscaper.gardener.cloud/mock, config: {phase: Failed}}
          exportExecutions:
          - {type: Jinja, template: "exports: {host: shop.example.com}"}
---
apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Installation
metadata: {name: certificate, namespace: default}
spec:
  imports: {data: [{name: host, dataRef: host}]}
  blueprint: {inline: {filesystem: {blueprint.yaml: "imports: [{name: host}]"}}}
