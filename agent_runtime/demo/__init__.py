"""A sample monorepo and a scripted model, to try Simdeong without an account."""
