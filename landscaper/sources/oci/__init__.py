"""Talks to an OCI `registry`. `keyring` chooses the logins, and `tokens` exchanges one for a token."""
