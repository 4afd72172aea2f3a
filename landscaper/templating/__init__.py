"""Template engines. Each takes a template and bindings and returns a JSON value; none does I/O."""
