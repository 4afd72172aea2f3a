"""Connects `landscaper.apply` to an item's inventory, the stored list of the objects that it has applied.

`ownership` decides whether an object still belongs to another item. `drift` connects drift repair to the
item's status and inventory between jobs.
"""
