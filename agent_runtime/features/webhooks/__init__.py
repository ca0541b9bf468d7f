"""Sends events to the URLs in the config."""
