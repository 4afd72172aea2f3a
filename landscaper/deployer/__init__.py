"""Runs a deployer as a process.

`runner` watches the DeployItems that `scope` selects, and gives each open job to `job_runner`. Between jobs,
`monitors` checks for drift. `previews` serves `landscaper plan`, and `redaction` removes sensitive values
from the results. An item's monitor is always stopped before its next job starts. `schemas` publishes the
schema of the deployer's configuration.
"""
