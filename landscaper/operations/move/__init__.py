"""Moves a landscape, which is Landscaper's objects with their Secrets and state, to a cluster or a folder.

`procedure` has the steps, and `contents` lists the objects. A move stops the source with `pause`, uses
`transfer` to copy what the destination lacks and to empty the source, and then resumes the destination.
`backups` writes the same objects to a folder and reads them back.

At most one side is ever active, and each step can be repeated.
"""
