"""Detects and repairs changes that others make to an item's objects between jobs.

`shared_watches` reports that an object has changed. `repair` then checks with a dry run whether it has
drifted, and repairs or reports it. `throttle` slows down repeated repairs. An object that another item has
taken over, or that is terminating, is never repaired. While an item's objects are in sync, `idle` listens in
place of `repair`.
"""
