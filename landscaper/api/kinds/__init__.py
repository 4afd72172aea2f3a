"""Landscaper's custom resources.

An Installation (`installation`, with its fields in `wiring` and `history`) calls a blueprint. It reads files
from a Source (`source`) and imports from DataObjects and Targets (`data`). The core controller renders it
into DeployItems (`deployitem`), which deployers carry out. `preview` asks a deployer what it would change.
`managed_resources` is the list of deployed objects in an item's status.

A Module (`module`) and a Fleet (`fleet`) create Installations, and a TargetSync (`targetsync`) creates
Targets. In `deployer_schema`, deployers publish what their configuration looks like, and in
`controller_settings` the controller publishes its options. `deployer_kinds` exists only for Gardener
Landscaper's deployers.
"""
