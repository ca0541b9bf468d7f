"""Every table there is. A table is declared when the folder that owns it is imported."""

import importlib

from agent_runtime.core import schema
from approval_store import tables as approval_tables

for module in ("agent_runtime.api.app", "agent_runtime.workflows.catalog"):
    importlib.import_module(module)

DECLARED = (schema.metadata, approval_tables.metadata)
