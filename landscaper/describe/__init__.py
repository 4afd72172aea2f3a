"""Describes a landscape for people. It returns values and text, prints nothing, and changes nothing.

`hierarchy` finds an object's parts and owners, `ports` its imports and exports, and `states` sums up its
status. The commands and the web view both build on these: `tree` for statuses, `graph` for the flow of data,
and `explain` for the way from a symptom to its cause. `drawing` places a graph with `layout`, and
`graph_formats` writes it as a file. `stages` says what each wave of a Fleet has, and `addresses` where the
web view shows an object. The other modules word plans, revisions and changes to modules.
"""
