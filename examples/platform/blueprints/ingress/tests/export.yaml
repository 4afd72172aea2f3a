values: {className: public}
expect:
- {export: className, equals: public}
