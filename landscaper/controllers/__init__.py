"""The core controllers and the webhook. They do the reading and writing, and the engine makes the decisions.

`core` watches the cluster and calls the engine for each object that a change affects. The engine does no I/O:
it raises a request, which `responder` serves, with `external` and `kubeconfigs` for what lies outside the
management cluster. `writer` then makes the writes that the engine returns, and `events` and `metrics` report
them.

`sources`, `targetsyncs` and `previews` are smaller controllers in the same process. The webhook is a process
of its own: `webhook` serves it with a `webhook_certificate`, and `admission` reviews each write.
"""
