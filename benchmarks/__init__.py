"""Landscaper beside a bare client that makes only the unavoidable writes, on the same control plane."""
