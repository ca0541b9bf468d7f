"""Removes what is old, and nothing that an unfinished run still needs."""
