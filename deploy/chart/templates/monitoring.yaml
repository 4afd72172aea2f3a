{{- $labels := merge (dict) .Values.monitoring.labels (include "landscaper.labels" "metrics" | fromYaml) }}
apiVersion: v1
kind: Service
metadata:
  name: landscaper-metrics
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: landscaper}
  ports: [{name: metrics, port: 8080, targetPort: metrics}]
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: landscaper
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{- include "landscaper.labels" "metrics" | nindent 6 }}
  endpoints:
  - port: metrics
    relabelings:
    - {sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_instance], targetLabel: job}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: landscaper
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson $labels }}
spec: {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: landscaper-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (dict "grafana_dashboard" "1") $labels | toJson }}
data:
  landscaper.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
