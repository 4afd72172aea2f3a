"""Turns the Modules of one Target into Installations.

First `resolving` chooses versions, and the choice is stored in each Module's status. Then `parts` and `steps`
bring the Installations to those statuses, without the catalog. Only what a status names is ever deleted.
"""
