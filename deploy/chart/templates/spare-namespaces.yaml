{{- /* No pod can start in a namespace that is being deleted, so the destroys of its modules run here. */}}
{{- range $name, $process := include "landscaper.processes" . | fromJson }}
{{- with $process.spareNamespace }}
{{- $full := printf "landscaper-%s" $name }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ . }}
  labels: {{- include "landscaper.labels" $name | nindent 4 }}
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $full }}-pods
  namespace: {{ . }}
  labels: {{- include "landscaper.labels" $name | nindent 4 }}
rules: {{- include "landscaper.rules.pods" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $full }}-pods
  namespace: {{ . }}
  labels: {{- include "landscaper.labels" $name | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $full }}-pods}
subjects: [{kind: ServiceAccount, name: {{ $full }}, namespace: {{ $.Release.Namespace }}}]
{{- end }}
{{- end }}
