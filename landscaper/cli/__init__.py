"""The `landscaper` command line.

`main` imports the module in `commands` that the user names, and `options` has the flags that commands share.
A command reads local files with `files`, talks to the API server with `cluster`, and prints with `output`.

Commands for users write Landscaper's objects and leave the deploying to the controller and the deployers.
"""
