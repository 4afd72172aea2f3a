"""Fetches files from git, OCI registries and chart repositories, and caches them by digest.

`fetcher` resolves a Source to a revision, and fetches that revision through `git` or `oci` into the `cache`.
`charts` and `components` do the same for Helm charts and OCM components. `constructor` builds a component
from local files, and `helmignore` says which of a chart's files to leave out.

All HTTP goes through `web`, which gets its CAs from `trust`. For a registry, `keyring` chooses the logins and
`tokens` turns one into a token.

The safety rules are that every URL passes `access.AccessPolicy` before it is contacted, and that cached
content is served only to the namespace that fetched it, or to a caller with the same credentials.
"""
