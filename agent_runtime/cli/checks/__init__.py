"""What `simdeong doctor` checks. `simdeong up` checks the essentials before it starts."""
