values: {megabytes: 256, network: {namespace: shop, domain: shop.local}}
expect:
- item: memcached
  jsonPath: ".config.manifests[1].manifest.spec.template.spec.containers[0].args"
  equals: [--memory-limit=256]
- {export: endpoint, equals: {host: cache.shop.local, port: 11211}}
