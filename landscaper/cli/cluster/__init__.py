"""The code that commands share for working with a cluster.

`session` connects and finds objects by name. `plan` and `previews` work out what files would change, and
`apply` and `delete` make the change. `wait` then follows it through `cache`, and `observed` waits for the
controller's first status. `modules` serves the commands for Modules, `move` transfers a landscape, and
`service` starts the controller or a deployer.
"""
