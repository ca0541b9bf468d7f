from agent_runtime.execution.feature import Feature
from agent_runtime.features.schedules import firing, reactions, routes

FEATURE = Feature(
    reactions=[
        reactions.release_waiting_schedules,
        reactions.post_schedule,
        reactions.move_schedules,
    ],
    loops=[firing.serve],
    routers=[routes.router],
)
