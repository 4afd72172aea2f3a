{{- range $name, $process := include "landscaper.processes" . | fromJson }}
{{- $full := printf "landscaper-%s" $name }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $full }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "landscaper.labels" $name | nindent 4 }}
{{- if not (and $.Values.managementKubeconfigSecret (eq $process.role "deployer")) }}

{{- $served := include (printf "landscaper.rules.%s" $process.role) $process | fromYamlArray }}
{{- $usesClusters := and (has $process.role (list "controller" "deployer")) (not (has $process.entryPoint (list "container" "mock"))) }}
{{- if and $.Values.serviceAccountTargets $usesClusters }}
  {{- $served = append $served (dict "apiGroups" (list "") "resources" (list "serviceaccounts/token") "verbs" (list "create")) }}
  {{- /* An identity needs the consent of its ServiceAccount. */}}
  {{- $served = append $served (dict "apiGroups" (list "") "resources" (list "serviceaccounts") "verbs" (list "list" "watch")) }}
  {{- /* A namespace that is being deleted issues no tokens, and its uninstalls must go on. */}}
  {{- if and (eq $process.role "deployer") (ne $process.entryPoint "terraform") }}
    {{- $served = append $served (dict "apiGroups" (list "") "resources" (list "serviceaccounts") "verbs" (list "impersonate")) }}
  {{- end }}
{{- end }}
{{- $home := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "verbs" (list "get" "list" "create" "update") }}
{{- if eq $process.role "webhook" }}
  {{- $home = dict "apiGroups" (list "") "resources" (list "secrets") "verbs" (list "list" "watch" "create" "update") }}
{{- else if eq $process.role "ui" }}
  {{- $home = dict "apiGroups" (list "") "resources" (list "secrets") "verbs" (list "get" "list" "watch" "create" "update" "delete") }}
{{- end }}
{{- $homeNamespace := $process.sessionNamespace | default $.Release.Namespace }}
{{- $grants := list (dict "name" (printf "%s-own" $full) "namespace" $homeNamespace "rules" (list $home)) }}
{{- if eq $process.role "ui" }}
  {{- /* It says when the controller or a deployer is not running. */}}
  {{- $leases := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "verbs" (list "list") }}
  {{- $grants = append $grants (dict "name" (printf "%s-leases" $full) "namespace" $.Release.Namespace "rules" (list $leases)) }}
{{- end }}
{{- range $process.scope | default (list "") }}
  {{- $grants = append $grants (dict "name" $full "namespace" . "rules" $served) }}
{{- end }}

{{- range $grants }}
{{- $kind := ternary "Role" "ClusterRole" (ne .namespace "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "landscaper.labels" $name | nindent 4 }}
rules: {{- toYaml .rules | nindent 0 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "landscaper.labels" $name | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects: [{kind: ServiceAccount, name: {{ $full }}, namespace: {{ $.Release.Namespace }}}]
{{- end }}
{{- end }}
{{- end }}
