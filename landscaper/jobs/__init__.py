"""The deployer's side of the job protocol, and all that a job can do.

The core controller opens a job by writing a new job ID into a DeployItem's status. `job_inputs` reads what
the job needs, and `status` reports its progress and closes it. A deployer never writes the status of a job
that has been closed or replaced. `config_schema` describes the configurations that a job accepts.

A deployer sees all this as a `job`. With it, it fetches `charts` and `components`, starts `pods`, and keeps
data in the management cluster (`storage`, `archives`, `management`).

For Kubernetes objects, `rollout` calls the steps of `landscaper.apply` in order, and `preview` tries them as
dry runs. `inventory` records the objects before they are applied, and `ownership` reads other items' records.
"""
