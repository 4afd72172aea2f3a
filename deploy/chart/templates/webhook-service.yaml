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
# The webhook fills this in. It stands here so that it goes with the release.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: landscaper-webhook
  labels: {{- include "landscaper.labels" "webhook" | nindent 4 }}
{{- end }}
