"""Search over a project's earlier runs, decisions and pins."""
