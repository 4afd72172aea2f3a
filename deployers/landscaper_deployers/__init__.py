"""The deployers that ship with Landscaper. Each is built on `landscaper.sdk` alone."""
