"""Applies Kubernetes objects from the item itself, a folder of YAML, or a kustomization."""
