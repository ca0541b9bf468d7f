"""Alembic migrations for SQLite and MySQL. They run when the runtime starts."""

from pathlib import Path

HEAD = max(path.name[:4] for path in Path(__file__).with_name("versions").glob("[0-9]*.py"))
"""Revisions are numbered, and each file's name starts with its number."""
