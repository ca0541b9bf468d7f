"""The outbox: messages for Discord and other services, queued until they are acknowledged."""
