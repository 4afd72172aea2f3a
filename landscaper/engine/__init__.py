"""The engine decides what to write next. It takes values and returns values, and does no I/O.

`reconcile.reconcile` is the entry point. It reads a `View` of the watched objects and returns a `Decision`,
which lists the writes to make. When it needs something that is not cached, such as the content of a Secret or
a rendered template, it raises `ResponseNeeded`. The caller gets the response and calls it again.

A run is one attempt to deploy an Installation's inputs. It goes through these packages:

- `core` holds the cache, and the requests, writes and outcomes that all other packages use.
- `inputs` gathers the blueprint and the imports. A change in their digest starts a run.
- `blueprint` loads and checks a blueprint, and runs its templates.
- `render` turns the inputs into a snapshot: the stored record of what the run deploys.
- `installation` waits for predecessors, records the run in status, applies the snapshot, prunes and publishes
  the exports. It also handles deletion.

`module`, `fleet`, `targetsync` and `notifications` handle the other kinds. `validation` serves admission,
`simulation` serves offline rendering and plans, and `holds` finds what a pin or a suspension keeps back.

The safety rule: every write follows from stored state alone, so a process may die between any two writes.
"""
