"""Read-only pages behind signed links."""
