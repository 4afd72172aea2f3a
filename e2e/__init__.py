"""End-to-end tests: Landscaper's images and chart on a real kubelet.

`__main__` builds the `images`, starts a `cluster` unless it is given one, and runs the tests against it.
"""
