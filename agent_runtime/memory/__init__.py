"""What a project has done and decided, kept so that it can be searched."""
