{{- if .Values.webhook.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: landscaper-webhook
  namespace: {{ .Release.Namespace }}
  labels: {{- include "landscaper.labels" "webhook" | nindent 4 }}
spec:
  selector: {app.kubernetes.io/instance: landscaper-webhook}
  ports: [{name: webhook, port: 443, targetPort: webhook}]
---
# The webhook fills these in. They stand here so that they go with the release.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: landscaper-webhook
  labels: {{- include "landscaper.labels" "webhook" | nindent 4 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: landscaper-webhook
  labels: {{- include "landscaper.labels" "webhook" | nindent 4 }}
{{- end }}
