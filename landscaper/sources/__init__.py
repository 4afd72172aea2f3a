"""Fetches files from git, OCI registries and chart repositories, and caches them by digest.

`fetcher` resolves a Source to a revision, and fetches that revision through `git` or `oci` into the `cache`.
`charts` and `ocm` do the same for Helm charts and component versions. `signatures` verifies what was fetched,
and `build` turns it into what a deployer reads. All HTTP goes through `web`.

The safety rules are that every URL passes `access.AccessPolicy` before it is contacted, and that cached
content is served only to the namespace that fetched it, or to a caller with the same credentials.
"""
