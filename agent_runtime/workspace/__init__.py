"""Git: repositories, checkouts, the diff guard and landing."""
