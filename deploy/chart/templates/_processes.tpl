{{/* All processes, as JSON by name, with the defaults filled in. */}}
{{- define "landscaper.processes" -}}
{{- $all := dict }}
{{- $sealed := list }}
{{- range list "kubernetes-manifest" "helm" "terraform" "mock" }}
  {{- $sealed = append $sealed (printf "landscaper.gardener.cloud/%s" .) }}
{{- end }}
{{- $common := list }}
{{- with .Values.allowedHosts }}{{ $common = append $common (printf "--allowed-hosts=%s" (join "," .)) }}{{ end }}
{{- with .Values.identity }}{{ if compact (values .) }}
  {{- $common = append $common (printf "--identity-settings=%s" (toJson . | replace "$" "$$")) }}
{{- end }}{{ end }}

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
    {{- if and $.Values.healthRules (not (has $entryPoint (list "terraform" "container"))) }}
      {{- $args = append $args (printf "--health-rules=%s" (toJson $.Values.healthRules | replace "$" "$$")) }}
    {{- end }}
    {{- $variant := ternary $entryPoint "core" (has $entryPoint (list "manifest" "helm" "terraform")) }}
    {{- $image := $given.image | default (include "landscaper.image" (list $.Values $variant)) }}
    {{- $startsPods := or (hasKey $given "pod") (has $entryPoint (list "terraform" "container")) }}
    {{- $runner := $given.runner | default (ternary "pod" "" (eq $entryPoint "terraform")) }}
    {{- $spare := "" }}
    {{- if and (eq $entryPoint "terraform") (not $.Values.managementKubeconfigSecret) }}
      {{- $spare = printf "%s-%s" $.Release.Namespace $name | trunc 63 | trimSuffix "-" }}
    {{- end }}
    {{- if $startsPods }}
      {{- $pod := dict "image" $image "imagePullPolicy" $.Values.imagePullPolicy }}
      {{- with $spare }}{{ $_ := set $pod "spareNamespace" . }}{{ end }}
      {{- $pod = mergeOverwrite $pod (deepCopy $.Values.podDefaults) ($given.pod | default dict) }}
      {{- /* OpenShift assigns the IDs by namespace, and refuses a pod that asks for others. */}}
      {{- if and ($.Capabilities.APIVersions.Has "security.openshift.io/v1") (not (hasKey $pod "runAs")) }}
        {{- $_ := set $pod "runAs" dict }}
      {{- end }}
      {{- $_ := set $pod "serviceAccounts" $.Values.serviceAccountTargets }}
      {{- $args = append $args (printf "--pod-settings=%s" (toJson $pod | replace "$" "$$")) }}
    {{- end }}
    {{- if eq $entryPoint "container" }}{{ $sealed = append $sealed "landscaper.gardener.cloud/container" }}{{ end }}
    {{- $own := dict "role" "deployer" "entryPoint" $entryPoint "args" $args "scope" $scope }}
    {{- $own = merge $own (dict "image" $image "startsPods" $startsPods "spareNamespace" $spare) }}
    {{- $process := mergeOverwrite (deepCopy $.Values.defaults) $given $own }}
    {{- if not (has $runner (list "" "deployer" "pod")) }}
      {{- fail (printf "deployers.%s.runner must be deployer or pod" $name) }}
    {{- end }}
    {{- range $variable, $value := dict "RUNNER" $runner "MIRROR" $given.providerMirror }}
      {{- if $value }}
        {{- $entry := dict "name" (printf "LANDSCAPER_TERRAFORM_%s" $variable) "value" $value }}
        {{- $_ := set $process "env" (append $process.env $entry) }}
      {{- end }}
    {{- end }}
    {{- $_ := set $all (printf "deployer-%s" $name) $process }}
  {{- end }}
{{- end }}

{{- $ui := include "landscaper.ui" . | fromJson }}
{{- with $ui }}{{ $_ := set $all "ui" . }}{{ end }}
{{- if .Values.controller.enabled }}
  {{- $args := concat (list "controller" (printf "--sealed-types=%s" (join "," (uniq $sealed)))) $common }}
  {{- $args = append $args (printf "--default-deletion-policy=%s" (.Values.defaultDeletionPolicy | default "approve")) }}
  {{- with .Values.plainTypes }}{{ $args = append $args (printf "--plain-types=%s" (join "," .)) }}{{ end }}
  {{- if .Values.monitoring.rootNames }}{{ $args = append $args "--metrics-root-names" }}{{ end }}
  {{- if .Values.receiver }}{{ $args = append $args "--receiver-address=:9292" }}{{ end }}
  {{- with .Values.signaturePolicy }}{{ $args = append $args (printf "--signature-policy=%s" .) }}{{ end }}
  {{- with $ui }}{{ $args = append $args (printf "--ui-url=%s" .url) }}{{ end }}
  {{- $own := dict "role" "controller" "args" $args }}
  {{- $_ := set $all "controller" (mergeOverwrite (deepCopy .Values.defaults) .Values.controller $own) }}
{{- end }}
{{- if .Values.webhook.enabled }}
  {{- $own := dict "role" "webhook" "shards" 1 "args" (list "webhook" "--address=:9443" "--service=landscaper-webhook") }}
  {{- $_ := set $all "webhook" (mergeOverwrite (deepCopy .Values.defaults) .Values.webhook $own) }}
{{- end }}
{{- toJson $all }}
{{- end }}

{{/* Takes the values and a variant, such as core. */}}
{{- define "landscaper.image" -}}
{{- $values := first . }}
{{- if and $values.splitImages (or (contains "@" $values.image) (not (contains ":" (base $values.image)))) }}
  {{- fail "with splitImages, `image` must end in a tag" }}
{{- end }}
{{- $values.image }}{{ if $values.splitImages }}-{{ last . }}{{ end }}
{{- end }}

{{- define "landscaper.labels" -}}
app.kubernetes.io/name: landscaper
app.kubernetes.io/component: {{ . }}
{{- end }}
