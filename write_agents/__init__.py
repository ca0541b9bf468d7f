"""Documents at declared paths: what may be declared, what the agent is told, what is kept."""

from write_agents.collection import Collection, File, Finding, collect
from write_agents.declaration import DEFAULT_EXTENSIONS, Declaration, DeclarationError, declare
from write_agents.formats import media_type
from write_agents.prompts import instructions, repair_prompt
from write_agents.publication import publish

__all__ = [
    "DEFAULT_EXTENSIONS",
    "Collection",
    "Declaration",
    "DeclarationError",
    "File",
    "Finding",
    "collect",
    "declare",
    "instructions",
    "media_type",
    "publish",
    "repair_prompt",
]
