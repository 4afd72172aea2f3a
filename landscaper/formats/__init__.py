"""Text formats and small value types, read the way Kubernetes and Go read them."""
