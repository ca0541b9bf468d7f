"""The files that runs deliver: where they are made, and where they are kept."""
