from agent_runtime.execution.feature import Feature, Step
from agent_runtime.workflows.landing import land, override, undo

FEATURE = Feature(
    steps=[
        land.STEP,
        Step("override", override.override),
        Step("rollback", undo.rollback),
        Step("revert", undo.revert),
    ],
    reactions=[undo.tell_agent_of_revert],
)
