"""The data that applying works on. Nothing in this package writes to a cluster.

`options` is the user's configuration, `desired` turns its manifests into objects, `inventory` records what
was applied, and `fields` works out who owns which fields.
"""
