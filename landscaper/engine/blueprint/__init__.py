"""Loads and checks one blueprint, and runs its templates.

In the order of use:

- `loader` parses the blueprint and checks all that does not depend on imports.
- `schemas` checks imports and exports against their JSON Schemas.
- `mappings` evaluates an Installation's import and export data mappings.
- `executions` runs the blueprint's templates, and `functions` holds the functions that they can call.
- `template_requests` fetches the resources and credentials that those functions need.

Two modules work without rendering. `placeholders` makes example values from schemas, and `unsupported` finds
features of Gardener Landscaper that are missing here.

The safety rule: templates come from tenants, so they do no I/O, and controllers run them in a worker process
with a deadline and a memory limit.
"""
