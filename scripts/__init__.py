"""What maintainers run. No part of the package."""
