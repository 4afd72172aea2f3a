itemExports: {terraform: {password: correct-horse}}
expect:
- {item: terraform, jsonPath: .config.variables.length, equals: 24}
- {export: password, equals: correct-horse}
