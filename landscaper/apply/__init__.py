"""Puts objects into a cluster and takes them out again.

The order is: record the union of the old and new inventory, apply in stages, wait for readiness, read
exports, prune. Between jobs, drift is repaired.
The safety rule: only what the inventory lists, and what still carries our mark, is deleted.
"""
