"""Schedules: requests that are submitted at set times."""
