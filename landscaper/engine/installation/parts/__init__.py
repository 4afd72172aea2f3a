"""Creates, updates and removes the parts of an Installation, which are its items and sub-Installations.

`items` and `children` bring the objects to the snapshot, `hooks` runs the items that are hooks, and `removal`
uninstalls or orphans parts. `jobs` is the controller's side of the job protocol on one item.
"""
