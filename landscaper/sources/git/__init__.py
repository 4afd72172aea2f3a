"""Reads from git repositories."""
