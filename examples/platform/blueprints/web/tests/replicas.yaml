values: {environment: dev, image: "nginx:1.29", apiToken: secret, replicas: 3}
expect:
- {item: main, jsonPath: .config.namespace, equals: web-dev}
- {item: main, jsonPath: ".config.manifests[2].manifest.spec.replicas", equals: 3}
