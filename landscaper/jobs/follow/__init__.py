"""Follows what a job has left behind: the objects that its exports come from, and pods on old values."""
