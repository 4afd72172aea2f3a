values: {environment: dev, image: "nginx:1.29", apiToken: secret, replicas: 0}
fails: import "replicas" does not fit its schema
