"""Holds one released entry point. The code is in `features/investigations`."""
