{{/* The web view's process as JSON, which is empty if it is off. After --reuse-values, any of its values can be missing. */}}
{{- define "landscaper.ui" -}}
{{- $ui := mergeOverwrite (dict "oidc" dict "ingress" dict) (deepCopy .Values.defaults) (deepCopy (.Values.ui | default dict)) }}
{{- if not (kindIs "bool" ($ui.enabled | default false)) }}{{ fail "ui.enabled must be true or false" }}{{ end }}
{{- if $ui.enabled }}
  {{- if .Values.managementKubeconfigSecret }}
    {{- fail "ui.enabled cannot go with managementKubeconfigSecret: install the web view in the management cluster" }}
  {{- end }}
  {{- $_ := set $ui "oidc" ($ui.oidc | default dict) }}
  {{- $_ := set $ui "ingress" ($ui.ingress | default dict) }}
  {{- include "landscaper.ui.check" $ui }}
  {{- $url := trimSuffix "/" $ui.url | lower }}
  {{- $sessions := printf "%s-sessions" (trunc 54 .Release.Namespace) }}
  {{- $args := list "ui-server" "--address=:8000" "--oidc-secret-dir=/oidc" }}
  {{- $flags := dict "url" $url "session-namespace" $sessions "groups" (join "," $ui.groups) }}
  {{- $_ := set $flags "allowed-hosts" (join "," .Values.allowedHosts) }}
  {{- range $key := list "issuer" "clientID" "usernameClaim" "usernamePrefix" "groupsClaim" "groupsPrefix" "scopes" }}
    {{- $_ := set $flags (printf "oidc-%s" (kebabcase $key)) (join "," (get $ui.oidc $key)) }}
  {{- end }}
  {{- range $flag, $value := $flags }}
    {{- if $value }}{{ $args = append $args (printf "--%s=%s" $flag $value | replace "$" "$$") }}{{ end }}
  {{- end }}
  {{- $own := dict "role" "ui" "shards" 1 "args" $args "url" $url "sessionNamespace" $sessions }}
  {{- $_ := set $own "volumes" (append $ui.volumes (dict "name" "oidc" "secret" (dict "secretName" $ui.oidc.secretName))) }}
  {{- $_ := set $own "volumeMounts" (append $ui.volumeMounts (dict "name" "oidc" "mountPath" "/oidc" "readOnly" true)) }}
  {{- mergeOverwrite $ui $own | toJson }}
{{- else -}}
  {}
{{- end }}
{{- end }}

{{- define "landscaper.ui.check" }}
{{- $origin := `(?i)^(https://([a-z0-9.-]+|\[[0-9a-f:]+\])|http://(localhost|127\.0\.0\.1|\[::1\]))(:\d+)?` }}
{{- range list
  (list "url" .url (print $origin "/?$") "the view's https address without a path, such as https://landscaper.example.com")
  (list "oidc.issuer" .oidc.issuer (print $origin `(/[^?#\s]*)?$`) "the https address of your OpenID provider, as the view cannot run without sign-in")
  (list "oidc.clientID" .oidc.clientID `^\S+$` "the view's client ID at your OpenID provider, in quotes if it is a number")
  (list "oidc.secretName" .oidc.secretName `^[a-z0-9][a-z0-9.-]*$` "the name of a Secret with the key clientSecret in the release's namespace")
}}
  {{- if not (and (kindIs "string" (index . 1)) (regexMatch (index . 2) (toString (index . 1)))) }}
    {{- fail (printf "ui.%s must be %s" (first .) (last .)) }}
  {{- end }}
{{- end }}
{{- $reserved := "^(system|kubeadm|eks):" }}
{{- range $key := list "usernamePrefix" "groupsPrefix" }}
  {{- with regexFind $reserved (toString (get $.oidc $key)) }}
    {{- fail (printf "ui.oidc.%s cannot start with %q, which the cluster keeps for itself" $key .) }}
  {{- end }}
{{- end }}
{{- range $key, $names := dict "groups" .groups "oidc.scopes" .oidc.scopes }}
  {{- if not (kindIs "slice" ($names | default list)) }}{{ fail (printf "ui.%s must be a list" $key) }}{{ end }}
  {{- range $names }}
    {{- if or (not (kindIs "string" .)) (regexMatch (print "^$|,|" $reserved) (toString .)) }}
      {{- fail (printf "ui.%s cannot have %s: each must be text without a comma that does not start with system:, kubeadm: or eks:" $key (toJson .)) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if and .ingress.enabled (not (regexMatch `(?i)^https://[0-9.-]*[a-z]` .url)) }}
  {{- fail "with ui.ingress.enabled, ui.url must be https and have a host name, not an IP address" }}
{{- end }}
{{- end }}
