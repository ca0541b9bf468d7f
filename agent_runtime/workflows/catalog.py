"""Every feature that the runtime is made of."""

from agent_runtime.workflows import (
    callbacks,
    chat,
    code,
    consult,
    discord,
    evaluation,
    handoff,
    investigate,
    lead,
    memory,
    notion,
    schedules,
    skills,
    upkeep,
    usage,
    webhooks,
    write,
)
from agent_runtime.workflows.landing import feature as landing

FEATURES = (
    discord.FEATURE,
    chat.FEATURE,
    code.FEATURE,
    evaluation.FEATURE,
    lead.FEATURE,
    handoff.FEATURE,
    callbacks.FEATURE,
    write.FEATURE,
    consult.FEATURE,
    landing.FEATURE,
    webhooks.FEATURE,
    schedules.FEATURE,
    memory.FEATURE,
    skills.FEATURE,
    notion.FEATURE,
    investigate.FEATURE,
    usage.FEATURE,
    upkeep.FEATURE,
)
