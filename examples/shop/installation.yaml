apiVersion: landscaper.gardener.cloud/v1alpha1
kind: DataObject
metadata:
  name: shop-cache-megabytes
  namespace: default
data: 64
---
apiVersion: landscaper.gardener.cloud/v1alpha1
kind: DataObject
metadata:
  name: shop-replicas
  namespace: default
data: 2
---
apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Installation
metadata:
  name: shop
  namespace: default
spec:
  blueprint:
    path: ./blueprint
  values:
    namespace: shop
  imports:
    targets:
    - {name: cluster, target: local}
    data:
    - {name: cacheMegabytes, dataRef: shop-cache-megabytes}
    - {name: replicas, dataRef: shop-replicas}
  exports:
    data:
    - {name: url, dataRef: shop-url}
