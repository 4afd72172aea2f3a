"""Converts a Flux stack into Sources and Installations.

`reader` finds the Flux objects, `items` translates each into a deploy item, and `installations` wraps the
items and orders them. An Installation that would not deploy what Flux does is written suspended.
"""
