"""Runs OpenTofu or Terraform, with state and lock in the management cluster."""
