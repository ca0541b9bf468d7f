"""Plan first: a code run reads and proposes, and may write only once people start its plan."""
