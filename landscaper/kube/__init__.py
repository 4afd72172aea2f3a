"""The Kubernetes API client.

A request goes from `client` (verbs and paths) to `transport` (HTTP, authentication, retries), and fails with
one of the `errors`. Objects are plain JSON, because kubernetes-asyncio's models cost fifty times as much.

The safety rule is that a tenant's kubeconfig is read only by `tenant_kubeconfig`, which runs no command and
reads no file. The process's own credentials come from `own_kubeconfig`, and may involve an `exec_plugin`.
Both ways lead to a `connection`, which is built with `credentials`. `targets` pools the connections to
Targets, and `secrets` stores values in Secrets.
"""
