"""The writes to a target cluster, and their previews.

A job calls `apply` first and `delete` last, to prune. `update` repairs drift, `preview` makes dry runs, and
`untracked` handles objects that are not in the inventory, such as Helm hooks. Before an object that holds
data is pruned, uninstalled or recreated, `Context.guard` waits for approval.
"""
