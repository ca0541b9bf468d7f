"""One folder for each feature, with its tables, actions, reactions and routes."""
