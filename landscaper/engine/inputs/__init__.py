"""Gathers what a run of an Installation depends on, and reads what earlier runs have stored.

In the order of use:

- `gather` collects the `Inputs`, whose digest decides whether a new run starts. It resolves imports in
  `scope`, which reads their `stored_values`. Component versions come from `components`, and blueprints in
  Sources from `sources`. `salt` keeps a digest from confirming a guess of a secret.
- `source_files` tells whether a commit has changed the files that were read.
- `rotation` puts today's secrets into the inputs of a rollback.
- `template_state` reads and stores what templates keep between runs.
- `upgrades` compares the inputs with the last success, to decide which hooks are due.
- `part_names` decides which object holds each item and sub-Installation.
- `snapshots` defines the stored record of a run, reads it back, and describes how two of them differ.

The safety rule: a child takes Source revisions and its parent's imports from the parent's snapshot, never
from the live objects, so a whole tree runs on the same inputs.
"""
