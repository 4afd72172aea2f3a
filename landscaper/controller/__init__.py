"""The controller's process. It does the reading and writing, and the engine makes the decisions.

`core` watches the cluster and calls the engine for each object that a change affects. `writer` makes the
writes that the engine returns, and `events` and `metrics` report them. `other_shards` chooses what a shard
caches beyond its own namespaces, and `unreadable` marks the objects that their model refuses.

`sources`, `targetsyncs`, `notifications` and `previews` are small controllers in the same process. Each has
a `TypedInformer` for its kind, and takes its reconcile loop and its status writes from `loop`. The `receiver`
runs in every replica, and has a Source polled when its git host or registry calls.
"""
