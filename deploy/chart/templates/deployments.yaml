{{- range $name, $process := include "landscaper.processes" . | fromJson }}
{{- $shards := ternary 0 (int $process.shards) (eq (toString $process.external) "true") }}
{{- range $index := until $shards }}
{{- $full := printf "landscaper-%s%s" $name (ternary (printf "-%d-of-%d" $index $shards) "" (gt $shards 1)) }}
{{- $remote := and $.Values.managementKubeconfigSecret (eq $process.role "deployer") }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $full }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "landscaper.labels" $name | nindent 4 }}
spec:
  replicas: {{ $process.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/instance: {{ $full }}}
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: {{ $full }}
        {{- include "landscaper.labels" $name | nindent 8 }}
    spec:
      serviceAccountName: landscaper-{{ $name }}
      automountServiceAccountToken: {{ not $remote }}
      enableServiceLinks: false
      # Terraform gets a minute to stop, and the deployer the rest to store its state.
      terminationGracePeriodSeconds: 90
      imagePullSecrets: {{ toJson $.Values.imagePullSecrets }}
      nodeSelector: {{ toJson $process.nodeSelector }}
      tolerations: {{ toJson $process.tolerations }}
      priorityClassName: {{ quote $process.priorityClassName }}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app.kubernetes.io/instance: {{ $full }}}
      securityContext:
        {{- range $field, $id := $process.runAs }}
        {{ $field }}: {{ int64 $id }}
        {{- end }}
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: landscaper
        image: {{ $process.image | default (include "landscaper.image" (list $.Values "core")) | required "set `image` to one built from deploy/Dockerfile" | quote }}
        imagePullPolicy: {{ $.Values.imagePullPolicy }}
        {{- $args := append $process.args "--metrics-address=:8080" }}
        {{- if gt $shards 1 }}{{ $args = append $args (printf "--shard=%d/%d" $index $shards) }}{{ end }}
        {{- if $remote }}{{ $args = append $args "--kubeconfig=/management/kubeconfig" }}{{ end }}
        args: {{ concat $args $process.extraArgs | toJson }}
        env: {{ toJson $process.env }}
        ports:
        - {name: metrics, containerPort: 8080}
        {{- if eq $process.role "webhook" }}
        - {name: webhook, containerPort: 9443}
        {{- else if eq $process.role "ui" }}
        - {name: http, containerPort: 8000}
        {{- end }}
        startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 2, failureThreshold: 60}
        livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 10, failureThreshold: 6}
        readinessProbe: {httpGet: {path: /readyz, port: metrics}, timeoutSeconds: 10, periodSeconds: 5}
        resources: {{ toJson $process.resources }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        {{- $mounts := append $process.volumeMounts (dict "name" "tmp" "mountPath" "/tmp") }}
        {{- $volumes := append $process.volumes (dict "name" "tmp" "emptyDir" dict) }}
        {{- if $remote }}
        {{- $mounts = append $mounts (dict "name" "management" "mountPath" "/management" "readOnly" true) }}
        {{- $volumes = append $volumes (dict "name" "management" "secret" (dict "secretName" $.Values.managementKubeconfigSecret)) }}
        {{- end }}
        volumeMounts: {{ toJson $mounts }}
      volumes: {{ toJson $volumes }}
{{- if gt (int $process.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $full }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "landscaper.labels" $name | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/instance: {{ $full }}}
{{- end }}
{{- end }}
{{- end }}
