"""Loads and checks one blueprint, and runs its templates.

In the order of use:

- `loader` parses the blueprint and checks all that does not depend on imports.
- `schemas` checks imports and exports against their JSON Schemas.
- `executions` runs the blueprint's templates and an Installation's data mappings, and `functions` holds the
  functions that they can call.
- `template_requests` fetches the resources and credentials that those functions need.

`placeholders` works without rendering: it makes example values from schemas.

The safety rule: templates come from tenants, so they do no I/O, and controllers run them in a worker process
with a deadline and a memory limit.
"""
