{{- with include "landscaper.ui" . | fromJson }}
# RBAC cannot tell sessions from other Secrets, so they have a namespace to themselves.
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .sessionNamespace }}
  labels: {{- include "landscaper.labels" "ui" | nindent 4 }}
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: Service
metadata:
  name: landscaper-ui
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "landscaper.labels" "ui" | nindent 4 }}
spec:
  selector: {app.kubernetes.io/instance: landscaper-ui}
  ports: [{name: http, port: 80, targetPort: http}]
{{- if .ingress.enabled }}
{{- $host := (urlParse .url).hostname }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: landscaper-ui
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "landscaper.labels" "ui" | nindent 4 }}
  annotations:
    {{- range $name, $value := .ingress.annotations }}
    {{ quote $name }}: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
    {{- end }}
spec:
  {{- with .ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .ingress.tlsSecretName }}
  tls: [{hosts: [{{ quote $host }}], secretName: {{ quote . }}}]
  {{- end }}
  rules:
  - host: {{ quote $host }}
    http:
      paths: [{path: /, pathType: Prefix, backend: {service: {name: landscaper-ui, port: {name: http}}}}]
{{- end }}
{{- end }}
