"""Landscaper for Python. The public API is `landscaper.sdk` and `landscaper.testing`."""

__version__ = "0.8.0"
