"""The Helm deployer. It renders a chart with `helm template`, and manages the objects and hooks itself.

A job fetches the chart (`fetching`, `chart`), joins its `values`, works out the next revision (`revisions`),
renders it (`rendering`) and stores the result (`release`). It then runs the pre-hooks (`hooks`), applies the
objects, and runs the post-hooks. It creates no Helm release, but continues one that Helm has recorded
(`adoption`). Drift repair, a rollback and the uninstall use the stored result, and never render again.
"""
