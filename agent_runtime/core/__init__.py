"""Config, database, events and errors."""
