"""Text formats and small value types, read the way Kubernetes and Go read them.

`errors` defines BadInput, which the other modules raise for invalid input. `yaml`, `values`, `jsonpath`,
`cel` and `diff` read, query and compare JSON values. `folders`, `archives`, `compression` and `digests` hold
and identify content. `durations`, `versions` and `variables` parse short notations. `hosts` limits where a
tenant may connect, `limits` bounds the work that its values cause, and `masking` keeps sensitive values out
of messages. `imports` loads heavy libraries when they are first used.
"""
