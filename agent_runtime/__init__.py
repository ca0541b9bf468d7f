"""The runtime: it owns workflow state, approvals, scopes and engines."""
