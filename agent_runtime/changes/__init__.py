"""A change and its revisions, its waived findings, and its place in the landing queue."""
