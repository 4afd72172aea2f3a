"""Renders Go templates as `text/template` does with `missingkey=zero`. Only this package imports gotpl.

gotpl parses a template and provides Sprig's functions. Its own executor has one kind of nil where Go has two,
and no way to add methods, so `execution` walks the parsed template. `values` defines those nils and how a
value prints, `functions` has Go's built-in functions and the rules for arguments, and `methods` has what can
be called on times, versions and certificates. `rendering` is the entry point.
"""
