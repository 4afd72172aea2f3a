apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Blueprint
description: The class of ingress that the platform offers its tenants

imports:
- {name: cluster, targetType: kubernetes-cluster}
- {name: className, schema: {type: string}}

exports:
- {name: className, schema: {type: string}}

deployExecutions:
- name: default
  type: Jinja
  template: |
    deployItems:
    - name: main
      type: landscaper.gardener.cloud/kubernetes-manifest
      target: {import: cluster}
      config:
        manifests:
        - manifest:
            apiVersion: networking.k8s.io/v1
            kind: IngressClass
            metadata: {name: {{ imports.className }} }
            spec: {controller: example.com/ingress}

exportExecutions:
- name: default
  type: Jinja
  template: |
    exports: {className: {{ imports.className }} }
