"""Investigations: the agent reasons about a fault, and people fetch the evidence."""
