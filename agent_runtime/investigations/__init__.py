"""The evidence loop: its documents, its rules, its audit trail and its archive."""
