"""Reconciles the Modules of one Target into Installations.

A catalog is a Source that holds versions of modules, and a release is one such version. `reconcile` is the
entry point, and works in two stages.

First, `selection` has versions chosen and stores them in each Module's status. It calls `resolver`, which
decides which Modules can be satisfied together. That uses `catalog` and `candidates` to list the versions,
`solver` to choose among them, and `conflicts` to explain a failure.

Second, `parts` and `installations` create and update the Installations from those statuses, without reading
the catalog. Only an Installation that a Module's status names is ever deleted.
"""
