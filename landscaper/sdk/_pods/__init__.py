"""What `pods` is built from: the `manifest` of a Job, and the `session` with its pod."""
