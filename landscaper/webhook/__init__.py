"""The admission webhook's process.

`server` serves it with its own certificate, and keeps it registered. `admission` has the engine review each
write, and `config_reviews` checks the items' configurations against their deployers' schemas. When in doubt
the webhook allows a write, because the controller makes the same checks.
"""
