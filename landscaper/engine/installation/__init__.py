"""Reconciles one Installation: its runs, its rollbacks and its deletion.

A run is one attempt to deploy a set of inputs, and its snapshot is the stored result of rendering them. The
parts of an Installation are its DeployItems and its children. `reconcile` is the entry point, and uses the
other modules in this order:

- `root_move` carries out the `movedFrom` of a root.
- `operations` handles the operation annotation and schedules.
- `revisions` chooses between the latest inputs and those of an earlier revision.
- `settled` waits for the predecessors. `reconcile` then renders the snapshot and records the run.
- `run` carries out the recorded run, with the modules in `parts`.
- `handover` lets other roots take objects over before anything is pruned. `pending` finds those.
- `publication` writes the exports.
- `deployed` tells `revisions` whether the run has changed anything.

`deletion` takes over when the Installation is deleted, and asks `deletion_policy` what it may remove.
`restore` undoes the deletion of an object that has been applied again.

The safety rule: what a new version drops is removed only after all its new parts have succeeded, and deletion
works from stored state, never from a fresh render.
"""
