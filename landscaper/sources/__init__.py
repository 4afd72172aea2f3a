"""Fetches files from git, OCI registries and chart repositories, and caches them by digest."""
