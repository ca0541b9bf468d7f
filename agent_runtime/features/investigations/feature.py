from agent_runtime.execution.feature import Feature, Step
from agent_runtime.execution.requests import RunKind
from agent_runtime.features.investigations import cards, replies, routes, turn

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
    reactions=[turn.record_failed_turn, cards.post_investigation],
    routers=[routes.router],
)
