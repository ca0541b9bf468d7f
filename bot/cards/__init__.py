"""Pure functions from the runtime's records to what Discord shows."""
