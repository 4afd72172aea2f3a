"""Turns a source's files into what a deployer reads: a checkout, decrypted files, and kustomize's objects."""
