values: {namespace: books}
expect:
- {export: network, jsonPath: .domain, equals: books.svc.cluster.local}
