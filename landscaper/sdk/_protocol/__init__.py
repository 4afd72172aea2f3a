"""The deployer's side of the job protocol.

The core controller opens a job by writing a new job ID into a DeployItem's status. `job_inputs` reads what
the job needs, and `status` reports its progress and closes it. A deployer never writes the status of a job
that has been closed or replaced. `config_schema` describes the configurations that a job accepts.
"""
