"""The `landscaper` command line. A command parses its options, calls `operations`, and prints.

`main` imports the module in `commands` that has the named command. `options` has the flags that they share,
`session` connects to the cluster, `terminal` prints and asks, and `service` starts a long-running process.
"""
