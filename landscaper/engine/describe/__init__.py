"""Describes the observed state for people, and changes nothing.

`explain` follows a status to its cause for `landscaper explain`. `data_flow` builds the graph of imports and
exports for `landscaper graph`. `hierarchy`, `states`, `ports` and `diagram` serve the web view.
"""
