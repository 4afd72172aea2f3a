"""Renders an Installation's inputs into a snapshot, and later renders its exports.

`snapshot.render` is the entry point. It uses these modules in order:

- `imports` matches the given values to the imports that the blueprint declares.
- `items` turns the results of the deploy executions into DeployItem specs.
- `children` makes the specs of the sub-Installations.

`previews` checks what a blueprint from a preview's branch asks for, in each of those steps.

`exports` runs separately, once the items and children have succeeded.

The safety rule: rendering only returns values, so an error in it leaves what is deployed untouched. It runs
tenants' templates, so controllers call it in a worker process.
"""
