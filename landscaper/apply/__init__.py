"""Applies, watches and deletes the Kubernetes objects of one DeployItem.

A job records the union of the old and the new inventory, applies the objects in stages, waits until they are
ready, reads the exports, and prunes. Between jobs, drift is repaired. `landscaper.jobs.rollout` calls these
steps in order: `model` holds their data, `operations` writes, `health` judges, `wait` watches, and
`drift` repairs.

The safety rule is that an object is deleted only if the inventory lists it and the item still owns it. A
deletion group with `deleteAllResources` is the exception. The owner is named in the object's "mark", which is
one annotation and one label (see `model.desired.Owner`). Even then, `operations.protection` leaves an object
that somebody has marked to be kept, or that is still wanted.
"""
