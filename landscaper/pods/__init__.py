"""Runs a deployer's programs in a pod of the management cluster.

`manifest` builds the Kubernetes Job. A `pod` is used like a local disk and `run_program`, through a `session`
with the agent in it. `landscaper.jobs.pods` starts and finds the pods of an item.
"""
