"""Implements the subset of Spiff that Landscaper's blueprints use, and refuses the rest by name.

`rendering` is the entry point. `syntax` parses expressions, `documents` evaluates a document's fields on
demand, and `evaluation` computes each expression with the operators and functions in `operations`.
"""
