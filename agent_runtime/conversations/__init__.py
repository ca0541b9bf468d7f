"""Conversations, their sessions, snapshots and notes."""
