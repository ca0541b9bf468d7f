"""Every feature that the runtime is made of."""

from agent_runtime.deliveries import discord
from agent_runtime.execution.runtime import Feature
from agent_runtime.workflows import (
    callbacks,
    chat,
    code,
    consult,
    evaluation,
    handoff,
    investigate,
    land,
    lead,
    memory,
    notion,
    schedules,
    skills,
    undo,
    upkeep,
    usage,
    webhooks,
    write,
)

FEATURES = (
    Feature(reactions=[lambda conn, runtime, event: discord.react(conn, runtime.config, event)]),
    code.FEATURE,
    evaluation.FEATURE,
    land.FEATURE,
    chat.FEATURE,
    lead.FEATURE,
    handoff.FEATURE,
    callbacks.FEATURE,
    write.FEATURE,
    consult.FEATURE,
    undo.FEATURE,
    webhooks.FEATURE,
    schedules.FEATURE,
    memory.FEATURE,
    skills.FEATURE,
    notion.FEATURE,
    investigate.FEATURE,
    usage.FEATURE,
    upkeep.FEATURE,
)
