"""Scripts for maintainers, which are not part of the package. `make generate` runs `generate`."""
