"""Gathers what a run of an Installation depends on, and reads what earlier runs have stored.

In the order of use:

- `gather` collects the `Inputs`, whose digest decides whether a new run starts. It gets import values from
  `stored_values`, component versions from `components`, and blueprints in Sources from `sources`.
- `template_state` reads and stores what templates keep between runs.
- `upgrades` compares the inputs with the last success, to decide which hooks are due.
- `snapshots` defines the stored record of a run, and reads it back.
- `changes` describes how two snapshots differ.

The safety rule: a child takes Source revisions and its parent's imports from the parent's snapshot, never
from the live objects, so a whole tree runs on the same inputs.
"""
