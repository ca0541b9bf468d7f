"""Pure decisions: roles, scopes and command risk."""
