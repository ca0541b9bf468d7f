"""The metadata of all tables. A table is declared when its store is imported."""

import agent_runtime.api.app  # noqa: F401 (its routes and the catalog import every store)
from agent_runtime.core import schema
from approval_store import tables as approval_tables

DECLARED = (schema.metadata, approval_tables.metadata)
