"""Receipts for results that report back to a conversation."""
