# The shop is deployed into the cluster that Landscaper runs on, as this service account.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shop-deployer
  namespace: default
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: shop-deployer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
- {kind: ServiceAccount, name: shop-deployer, namespace: default}
---
apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Target
metadata:
  name: local
  namespace: default
spec:
  type: landscaper.gardener.cloud/kubernetes-cluster
  config:
    selfConfig:
      serviceAccount: {name: shop-deployer}
