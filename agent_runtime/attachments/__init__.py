"""Files that people send with a request."""
