"""The deployers that ship with Landscaper. They use `landscaper.sdk` and the packages that it is built on."""
