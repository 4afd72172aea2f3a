"""The parts that every controller process is built from. None of them reconciles anything itself.

`service` sets up logs and metrics, wins the leader election (`leases`), and starts the work. An `informer`
reports changed objects, whose keys go through a `workqueue` to the reconcile function. Tenants' templates run
in `workers`, and other programs through `programs`.

The safety rule is that a process stops writing before its Lease could pass to another process.
"""
