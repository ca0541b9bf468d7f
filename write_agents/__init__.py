"""Documents at declared paths: what may be declared, what the agent is told, what is kept."""

from write_agents.collection import Collection, File, Finding, collect, collect_folder
from write_agents.declaration import DEFAULT_EXTENSIONS, Declaration, DeclarationError, declare
from write_agents.faults import Fault
from write_agents.formats import image_type, media_type
from write_agents.prompts import instructions, repair_prompt
from write_agents.publication import publish

__all__ = [
    "DEFAULT_EXTENSIONS",
    "Collection",
    "Declaration",
    "DeclarationError",
    "Fault",
    "File",
    "Finding",
    "collect",
    "collect_folder",
    "declare",
    "image_type",
    "instructions",
    "media_type",
    "publish",
    "repair_prompt",
]
