"""The evidence loop: the agent reasons, and people fetch what it asks for.

`moves` has what people do, `turn` what the agent does, and `thread` what Discord is shown.
"""

from agent_runtime.execution.feature import Feature, Step
from agent_runtime.workflows.investigate import replies, thread, turn

FEATURE = Feature(
    plans={"investigate": replies.refuse_run},
    steps=[Step("investigate", turn.take_turn)],
    reactions=[turn.record_failed_turn, thread.post_investigation],
)
