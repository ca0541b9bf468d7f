"""What runs have spent, by project, person and day, and the budgets that limit it."""
