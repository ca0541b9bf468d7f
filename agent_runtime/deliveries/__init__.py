"""What the runtime owes Discord and other services, until it is acknowledged."""
