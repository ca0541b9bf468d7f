"""Schedules: `moves` is what people do to them, and `firing` is what the clock does."""

from agent_runtime.execution.feature import Feature
from agent_runtime.workflows.schedules import firing

FEATURE = Feature(
    reactions=[firing.release_waiting_schedules, firing.post_schedule], loops=[firing.keep_time]
)
