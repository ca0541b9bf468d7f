"""The evidence loop: the agent reasons, and people fetch what it asks for.

`moves` has what people do, `turn` what the agent does, and `thread` what Discord is shown.
"""

from agent_runtime.execution.feature import Feature, Step
from agent_runtime.execution.requests import RunKind
from agent_runtime.workflows.investigate import replies, thread, turn

FEATURE = Feature(
    kinds=[
        RunKind(
            "investigate",
            replies.refuse_run,
            requestable=False,
            takes_callbacks=False,
            posts_result=False,  # Its own cards say how each turn ended.
        )
    ],
    steps=[Step("investigate", turn.take_turn)],
    reactions=[turn.record_failed_turn, thread.post_investigation],
)
