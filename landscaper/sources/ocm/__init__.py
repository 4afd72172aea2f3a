"""Reads and builds component versions of the Open Component Model."""
