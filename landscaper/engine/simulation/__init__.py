"""Runs the real reconcilers on objects in memory, for `validate`, `render` and `plan`.

`cluster` takes the place of the API server, and `placeholders` supplies the values that only a real run could
know. `offline` renders files without a cluster. `planner` simulates a change on a copy of a live cluster's
objects, `unknown` finds the inputs that are known only after apply, and `plan` builds the result. `configs`
checks what was rendered against the deployers' schemas. Nothing in this package writes to a cluster.
"""
