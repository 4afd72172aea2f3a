# Cluster API runs on the cluster that Landscaper runs on, which acts there as this service account.
apiVersion: v1
kind: ServiceAccount
metadata: {name: cluster-maker, namespace: default}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cluster-maker}
rules:
- apiGroups:
  - cluster.x-k8s.io
  - bootstrap.cluster.x-k8s.io
  - controlplane.cluster.x-k8s.io
  - infrastructure.cluster.x-k8s.io
  resources: ["*"]
  verbs: ["*"]
- {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: cluster-maker, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-maker}
subjects: [{kind: ServiceAccount, name: cluster-maker, namespace: default}]
---
apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Target
metadata: {name: management, namespace: default}
spec:
  type: landscaper.gardener.cloud/kubernetes-cluster
  config: {selfConfig: {serviceAccount: {name: cluster-maker}}}
