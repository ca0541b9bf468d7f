"""Schedules: `moves` is what people do to them, and `firing` is what the clock does."""

from agent_runtime.execution.feature import Feature
from agent_runtime.workflows.schedules import firing

FEATURE = Feature(reactions=[firing.react], loops=[firing.keep_time])
