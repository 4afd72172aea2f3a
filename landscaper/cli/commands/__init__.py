"""The commands. Small ones that load the same code share a module.

To add one, write a click command called `NAME_command`, and list it in `_SECTIONS` in `cli/main.py`. Its
docstring is its help text, and `make generate` copies that into the command reference.
"""
