"""The Terraform deployer. It runs OpenTofu or Terraform, with state and lock in the management cluster.

A job puts the module on disk, runs `init` and `plan`, waits for approval if the plan needs it, records the
module, and applies the saved plan under the lock. An uninstall destroys with the recorded module, and deletes
the state only after that has succeeded.

Terraform never talks to the management cluster. It writes its state to a file, which `working_copy` stores as
it changes. `backend` runs plans and applies on that file or on the module's own backend, and carries the
state over when an item switches between them. `runners` puts Terraform and its files into a pod if need be.
"""
