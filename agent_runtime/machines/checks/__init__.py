"""Checks and web previews, as a machine runs them."""
