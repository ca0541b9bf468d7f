"""Machines on other hosts, and their link to the runtime. It needs the extra `temporal`."""

MOST_MESSAGE_BYTES = 128 * 2**20
"""Room for a check's test cases, or a preview's screenshots, which each go in one message."""
