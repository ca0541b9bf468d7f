"""Machines on other hosts, and their link to the runtime. It needs the extra `temporal`."""

MOST_MESSAGE_BYTES = 128 * 2**20
"""The largest hold a check's test cases, or a preview's screenshots."""
