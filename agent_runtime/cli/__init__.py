"""The `simdeong` command."""
