"""Runs the real reconcilers on objects in memory, for `validate`, `render` and `plan`.

`cluster` takes the place of the API server, and `placeholders` supplies the values that only a real run could
know. `offline` renders files without a cluster, with `stand_ins` for what they import but lack, and
`blueprint_tests` builds on it. `planner` simulates a change on a copy of a live cluster's objects,
and `comparison` turns the result into a `plan`. `configs` checks what was rendered against the deployers'
schemas. Nothing in this package writes to a cluster.
"""
