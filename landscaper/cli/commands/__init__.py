"""The commands, each in a module of its own that defines a click command named `command`.

To add one, create its module here and list it in `_SECTIONS` in `cli/main.py`. The docstring of `command` is
its help text, and `make generate` copies it into the command reference.
"""
