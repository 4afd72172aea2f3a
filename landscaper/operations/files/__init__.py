"""Works on the user's local files. Nothing here needs a cluster.

`objects` loads and checks the files given with -f, `values` reads --values and --set, and `local_sources`
reads --source. `offline` renders the result, `validation` checks it against the `schemas` of deployers, and
`blueprint_tests` runs tests. `push` publishes components.
"""
