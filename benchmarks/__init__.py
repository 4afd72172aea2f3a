"""Benchmarks that compare Landscaper with the "floor" on the same control plane.

The floor is a bare client that makes only the unavoidable writes. Run them with `python -m benchmarks`.
"""
