"""Formats what commands print.

`printing` writes tables, JSON and YAML, `tree` shows statuses, and `plan_text` shows a plan. `diagrams` and
`svg` draw graphs. Pass text from the cluster through `printing.printable` before it reaches a terminal.
"""
