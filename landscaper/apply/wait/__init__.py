"""Waits for objects in a target cluster, by watching them. Nothing in this package writes.

`readiness` and `cel_checks` wait for the verdicts of `landscaper.apply.health` and for the user's
checks, and `in_use` delays a deletion. No wait has a timeout of its own: the job's timeout cancels it.

`workloads` adds a `diagnosis` to a wait, which reads `pod_causes` and `pod_output`.
"""
