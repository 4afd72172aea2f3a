"""Flux stacks: `reading` finds their objects, `items` translates each, and `ordering` joins them."""
