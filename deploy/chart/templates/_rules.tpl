{{/* What a process may do in the namespaces that it serves. */}}
{{- define "landscaper.rules.controller" }}
- apiGroups: [landscaper.gardener.cloud]
  resources: [installations, deployitems, dataobjects, targets]
  verbs: [get, list, watch, create, patch, delete]
- {apiGroups: [landscaper.gardener.cloud], resources: [modules], verbs: [list, watch, delete]}
- {apiGroups: [landscaper.gardener.cloud], resources: [deployitempreviews], verbs: [get, list, watch, create, delete]}
- {apiGroups: [landscaper.gardener.cloud], resources: [modules, fleets, sources, targetsyncs], verbs: [list, watch, patch]}
- {apiGroups: [landscaper.gardener.cloud], resources: [contexts], verbs: [list, watch, create]}
- {apiGroups: [landscaper.gardener.cloud], resources: [componentversionoverwrites, exportgrants, notifications], verbs: [list, watch]}
- {apiGroups: [landscaper.gardener.cloud], resources: [controllersettings], verbs: [get, create, update]}
- {apiGroups: [landscaper.gardener.cloud], resources: [deployerschemas, clusterdeployerschemas], verbs: [list]}
# The receiver of webhooks reads Sources without a cache.
- {apiGroups: [landscaper.gardener.cloud], resources: [sources], verbs: [get]}
- apiGroups: [landscaper.gardener.cloud]
  resources: [installations/status, installations/finalizers, deployitems/status, modules/status, fleets/status, sources/status, notifications/status]
  verbs: [update]
- {apiGroups: [landscaper.gardener.cloud], resources: [targetsyncs/status], verbs: [patch, update]}
- {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [events], verbs: [create]}
- {apiGroups: [cluster.x-k8s.io], resources: [clusters], verbs: [list, watch]}
{{- end }}

{{- define "landscaper.rules.webhook" }}
- {apiGroups: [landscaper.gardener.cloud], resources: [installations, dataobjects, targets, exportgrants], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
- {apiGroups: [landscaper.gardener.cloud], resources: [deployerschemas, clusterdeployerschemas], verbs: [list, watch]}
# The snapshots with importers' schemas.
- {apiGroups: [""], resources: [secrets], verbs: [get]}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
  resourceNames: [landscaper-webhook]
  verbs: [list, watch, create, patch]
{{- end }}

{{- define "landscaper.rules.ui" }}
- apiGroups: [landscaper.gardener.cloud]
  resources: [installations, fleets, modules, deployitems, sources, dataobjects, targets, exportgrants]
  verbs: [list, watch]
- {apiGroups: [landscaper.gardener.cloud], resources: [controllersettings], verbs: [get]}
- {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: [list, watch]}
# It does all else as the person who has signed in.
- {apiGroups: [""], resources: [users], verbs: [impersonate]}
- apiGroups: [""]
  resources: [groups]
  verbs: [impersonate]
  {{- with .groups }}
  resourceNames: {{ toJson . }}
  {{- end }}
{{- end }}

{{- define "landscaper.rules.deployer" }}
- {apiGroups: [landscaper.gardener.cloud], resources: [deployitems], verbs: [get, list, watch, patch]}
- {apiGroups: [landscaper.gardener.cloud], resources: [deployitems/status], verbs: [update]}
- {apiGroups: [landscaper.gardener.cloud], resources: [deployitempreviews], verbs: [list, watch]}
- {apiGroups: [landscaper.gardener.cloud], resources: [deployitempreviews/status], verbs: [patch]}
- {apiGroups: [landscaper.gardener.cloud], resources: [targets], verbs: [get, list, watch]}
- {apiGroups: [landscaper.gardener.cloud], resources: [installations, contexts, sources], verbs: [get]}
- {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, update, patch, delete]}
- {apiGroups: [landscaper.gardener.cloud], resources: [deployerschemas], verbs: [get, create, update]}
{{- /* A deployer that serves only some namespaces has no say in the others. */}}
{{- if not .scope }}
- {apiGroups: [landscaper.gardener.cloud], resources: [clusterdeployerschemas], verbs: [get, create, update]}
{{- end }}
{{- if .startsPods }}
{{- include "landscaper.rules.pods" . }}
{{- end }}
{{- if has .entryPoint (list "container" "helm") }}
- {apiGroups: [landscaper.gardener.cloud], resources: [componentversionoverwrites], verbs: [get]}
{{- end }}
{{- if has .entryPoint (list "container" "helm" "manifest") }}
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
{{- end }}
{{- if not (has .entryPoint (list "manifest" "helm" "container" "mock")) }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update, delete]}
{{- end }}
{{- end }}

{{- define "landscaper.rules.pods" }}
- {apiGroups: [batch], resources: [jobs], verbs: [list, watch, create, delete]}
- {apiGroups: [""], resources: [pods, events], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [pods/log, persistentvolumeclaims], verbs: [get]}
- {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
{{- end }}
