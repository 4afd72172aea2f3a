{{/* All processes, as JSON by name, with the defaults filled in. */}}
{{- define "landscaper.processes" -}}
{{- $all := dict }}
{{- $sealed := list }}
{{- range list "kubernetes-manifest" "helm" "terraform" "mock" }}
  {{- $sealed = append $sealed (printf "landscaper.gardener.cloud/%s" .) }}
{{- end }}
{{- $common := list }}
{{- with .Values.allowedHosts }}{{ $common = append $common (printf "--allowed-hosts=%s" (join "," .)) }}{{ end }}

{{- range $name, $given := .Values.deployers }}
  {{- if $given.type }}{{ $sealed = append $sealed $given.type }}{{ end }}
  {{- $namespaces := ternary $given.namespaces (list "*") (hasKey $given "namespaces") }}
  {{- $entryPoint := $given.entryPoint | default $name }}
  {{- if and (eq $entryPoint "terraform") (not (hasKey $given "namespaces")) }}
    {{- fail (printf "deployers.%s needs namespaces" $name) }}
  {{- end }}
  {{- if and (ne (toString $given.enabled) "false") $namespaces }}
    {{- $args := concat (list "deployer" $entryPoint) $common }}
    {{- $scope := ternary list $namespaces (has "*" $namespaces) }}
    {{- with $scope }}{{ $args = append $args (printf "--namespaces=%s" (join "," .)) }}{{ end }}
    {{- with $given.targetLabels }}{{ $args = append $args (printf "--target-labels=%s" .) }}{{ end }}
    {{- $own := dict "role" "deployer" "entryPoint" $entryPoint "args" $args "scope" $scope }}
    {{- $_ := set $all (printf "deployer-%s" $name) (mergeOverwrite (deepCopy $.Values.defaults) $given $own) }}
  {{- end }}
{{- end }}

{{- if .Values.controller.enabled }}
  {{- $args := concat (list "controller" (printf "--sealed-types=%s" (join "," (uniq $sealed)))) $common }}
  {{- $args = append $args (printf "--default-deletion-policy=%s" (.Values.defaultDeletionPolicy | default "uninstall")) }}
  {{- $own := dict "role" "controller" "args" $args }}
  {{- $_ := set $all "controller" (mergeOverwrite (deepCopy .Values.defaults) .Values.controller $own) }}
{{- end }}
{{- if .Values.webhook.enabled }}
  {{- $own := dict "role" "webhook" "shards" 1 "args" (list "webhook" "--address=:9443" "--service=landscaper-webhook") }}
  {{- $_ := set $all "webhook" (mergeOverwrite (deepCopy .Values.defaults) .Values.webhook $own) }}
{{- end }}
{{- toJson $all }}
{{- end }}

{{- define "landscaper.labels" -}}
app.kubernetes.io/name: landscaper
app.kubernetes.io/component: {{ . }}
{{- end }}
