from agent_runtime.runs.approval_details import LandDetails

A_CHANGE = LandDetails(
    title="", summary="", files=(), worker="wallet-api", land="branch", branch="main", base="0" * 40
)
