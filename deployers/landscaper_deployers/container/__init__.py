"""The container deployer. It runs a user's image once for each job, on Gardener Landscaper's contract.

A run stores its `inputs` in Secrets, starts a Kubernetes Job, and waits for the container. It then fetches
the state and the exports from the pod, records them, and only after that deletes the Job. So a deployer that
restarts finds either the record or the Job.
"""
