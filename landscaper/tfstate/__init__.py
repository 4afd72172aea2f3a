"""The stored form of Terraform state, which the Terraform deployer and `landscaper state` share.

`state_file` reads a state file, and `layout` describes the Secrets that hold one.
"""
