from agent_runtime.execution.feature import Feature, Step
from agent_runtime.workflows.landing import decisions, land, merging, override, undo

FEATURE = Feature(
    steps=[
        land.STEP,
        Step("override", override.override),
        Step("rollback", undo.rollback),
        Step("revert", undo.revert),
    ],
    reactions=[
        merging.join_queue,
        merging.leave_queue,
        decisions.remember_denial,
        decisions.close_change,
        undo.tell_agent_of_revert,
    ],
)
