values: {password: correct-horse, network: {namespace: shop, domain: shop.local}}
itemExports: {postgres: {port: 5433}}
expect:
- {export: endpoint, equals: {host: database.shop.local, port: 5433}}
