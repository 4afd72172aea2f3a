values:
  namespace: shop
  database: {host: db.local, port: 5432}
  cache: {host: cache.local, port: 11211}
  password: correct-horse
expect:
- item: storefront
  jsonPath: ".config.manifests[0].manifest.stringData"
  equals: {DATABASE_URL: "postgres://postgres:correct-horse@db.local:5432", CACHE_ADDRESS: "cache.local:11211"}
- {item: storefront, jsonPath: ".config.manifests[3].manifest.spec.replicas", equals: 1}
