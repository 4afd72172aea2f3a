"""The manifest deployer. It applies objects from the item itself, a folder of YAML, or a kustomization.

`deployer` has `Kustomize` read the objects of the item's source, and hands them to the SDK's
`Cluster`. A missing list or an empty folder is an error, so that a mistake never prunes everything.
"""
