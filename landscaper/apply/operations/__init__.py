"""The writes to a target cluster, and their previews.

A job calls `apply` first and `delete` last, to prune. `update` brings one object to its manifest, for jobs,
drift repair and the dry runs of `preview`.

`untracked` handles objects that are not in the inventory, such as Helm hooks. Before an object is pruned,
uninstalled or recreated, `protection` checks whether it must stay, and waits for approval if it holds data.
"""
