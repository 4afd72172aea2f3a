"""Reconciles a Fleet into one Installation for each member, and updates them wave by wave.

`reconcile` is the entry point. `snapshot` resolves the blueprint and imports that all members share, and
stores them in a Secret. `item_inputs` follows what the members' deployers read themselves. `members` computes
each member's desired Installation. `waves` decides which members may be moved now, that is created, updated
or deleted, behind the `gates` and `approvals` of each wave. `rollout` makes those writes.

Progress is read from the members' Installations, so a restart cannot exceed maxUnavailable.
"""
