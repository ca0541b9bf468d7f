"""What runs spend, and the daily budgets."""
