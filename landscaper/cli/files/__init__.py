"""Reads the user's local files. Nothing here needs a cluster.

`objects` loads and checks the files given with -f, and `blueprints` packs the folders that they name.
`offline` renders the result. `values` reads --values and --set, and `docker_login` reads the credentials for
a registry.
"""
