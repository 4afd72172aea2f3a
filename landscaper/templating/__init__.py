"""The template engines. Each takes a template and bindings and returns a JSON value; none does I/O.

`template` defines what they share, and `generated` notes what they draw at random. The engines are `go`,
`spiff` and `jinja`, which uses `jinja_filters` and `placeholders`. Templates come from tenants, so they
cannot read the host's files or environment, and callers run them in a worker process that limits time and
memory.
"""
