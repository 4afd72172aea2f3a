"""Text formats and small value types, read the way Kubernetes and Go read them.

`yaml`, `manifests`, `jsonpath`, `cel` and `diff` read, query and compare JSON values. `folders`, `archives`
and `compression` hold content. `durations`, `versions` and `variables` parse short notations. `hosts` limits
where a tenant may connect.
"""
