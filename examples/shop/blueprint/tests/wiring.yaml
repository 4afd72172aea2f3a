values: {namespace: shop, cacheMegabytes: 128, replicas: 3}
itemExports:
  password/terraform: {password: correct-horse}
  database/postgres: {port: 5432}
expect:
- {item: database/postgres, jsonPath: .config.values.password, equals: correct-horse}
- {item: application/storefront, jsonPath: ".config.manifests[3].manifest.spec.replicas", equals: 3}
- {export: url, equals: "http://storefront.shop.svc.cluster.local"}
