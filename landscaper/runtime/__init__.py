"""What every controller process is made of: informers, a work queue, a lease, logs, metrics, shutdown."""
