apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Blueprint

exports:
- {name: password, schema: {type: string}, sensitive: true}

deployExecutions:
- name: default
  type: Jinja
  template: |
    deployItems:
    - name: terraform
      type: landscaper.gardener.cloud/terraform
      source: {path: module}
      config:
        variables: {length: 24}

exportExecutions:
- name: default
  type: Jinja
  template: |
    exports:
      password: {{ deployitems.terraform.password }}
