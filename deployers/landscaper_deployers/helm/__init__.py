"""Renders charts with `helm template`, and manages the objects and hooks itself. It makes no Helm release."""
