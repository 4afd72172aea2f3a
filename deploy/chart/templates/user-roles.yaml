{{- if .Values.controller.enabled }}
# Without Targets, which can hold credentials.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: landscaper-viewer
  labels: {{- include "landscaper.labels" "users" | nindent 4 }}
rules:
- apiGroups: [landscaper.gardener.cloud]
  resources: [installations, deployitems, dataobjects, modules, fleets, sources, targetsyncs, contexts, componentversionoverwrites, exportgrants, notifications]
  verbs: [get, list, watch]
- {apiGroups: [landscaper.gardener.cloud], resources: [deployerschemas], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [events], verbs: [get, list, watch]}
---
# An Installation can import any Secret of its namespace, so hiding them from an editor would protect nothing.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: landscaper-editor
  labels: {{- include "landscaper.labels" "users" | nindent 4 }}
rules:
- apiGroups: [landscaper.gardener.cloud]
  resources:
    [installations, dataobjects, targets, modules, fleets, sources, targetsyncs, contexts, componentversionoverwrites, deployitempreviews,
     exportgrants, notifications]
  verbs: [get, list, watch, create, update, patch, delete]
- {apiGroups: [landscaper.gardener.cloud], resources: [deployitems], verbs: [get, list, watch]}
- {apiGroups: [landscaper.gardener.cloud], resources: [deployerschemas], verbs: [get, list, watch, create, update, patch, delete]}
- {apiGroups: [""], resources: [secrets, configmaps], verbs: [get, list, watch, create, update, patch, delete]}
- {apiGroups: [""], resources: [events], verbs: [get, list, watch]}
# `landscaper state` takes the lock of a Terraform state.
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
# `landscaper plan` and `wait` read these, and a RoleBinding cannot grant them. Like the schemas of CRDs, they are open to all users.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: landscaper-schema-reader
  labels: {{- include "landscaper.labels" "users" | nindent 4 }}
rules:
- {apiGroups: [landscaper.gardener.cloud], resources: [clusterdeployerschemas, controllersettings], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: landscaper-schema-reader
  labels: {{- include "landscaper.labels" "users" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: landscaper-schema-reader}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}]
{{- end }}
