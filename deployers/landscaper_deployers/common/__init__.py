"""What the manifest and Helm deployers share."""
