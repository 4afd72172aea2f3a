values: {namespace: shop, cacheMegabytes: 0, replicas: 1}
fails: import "cacheMegabytes" does not fit its schema
