apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Blueprint
imports:
- {name: cluster, targetType: kubernetes-cluster}
- {name: consumer, schema: {type: string}}
- {name: registry, schema: {type: object}}
exports:
- {name: user, schema: {type: string}}
- {name: password, schema: {type: string}, sensitive: true}
deployExecutions:
- type: Jinja
  template: |
    {% set password = state.password | default(random_string(24)) %}
    state: {password: {{ password }}}
    deployItems:
    - name: account
      type: landscaper.gardener.cloud/kubernetes-manifest
      target: {import: cluster}
      config:
        manifests:
        - manifest:
            apiVersion: v1
            kind: Secret
            metadata: {name: account-{{ imports.consumer }}, namespace: {{ imports.registry.namespace }}}
            stringData: {password: {{ password }}}
        exports:
          exports:
          - key: password
            fromResource:
              apiVersion: v1
              kind: Secret
              name: account-{{ imports.consumer }}
              namespace: {{ imports.registry.namespace }}
            jsonPath: .data.password
exportExecutions:
- type: Jinja
  template: |
    exports:
      user: {{ imports.consumer }}
      password: {{ deployitems.account.password | b64decode }}
