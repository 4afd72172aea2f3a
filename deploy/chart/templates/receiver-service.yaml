{{- if and .Values.receiver .Values.controller.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: landscaper-receiver
  namespace: {{ .Release.Namespace }}
  labels: {{- include "landscaper.labels" "controller" | nindent 4 }}
spec:
  # Every replica and shard can serve every Source.
  selector: {{- include "landscaper.labels" "controller" | nindent 4 }}
  ports: [{name: http, port: 80, targetPort: 9292}]
{{- end }}
