"""`init --take-over` converts what Gardener Landscaper has stored, in place.

It reads a `survey` of the cluster, looks for `obstacles`, writes a backup, and carries out the steps of the
`conversion`. No step touches a deployed object. Each can be repeated, and the Executions go last, so a plain
`init` refuses the cluster until the conversion is complete.
"""
