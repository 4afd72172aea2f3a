"""Detects and repairs changes that others make to an item's objects between jobs.

`shared_watches` reports that an object has changed, and `wakeups` turns that into a check of the item.
`repair` then finds out with a dry run whether the object has drifted, and repairs or reports it. An object
that another item has taken over, or that is terminating, is never repaired.

The same watches serve health. `health` finds what is wrong with the objects now, and `trouble` decides when
that has lasted long enough to count.
"""
