"""The parts of `simdeong init`."""
