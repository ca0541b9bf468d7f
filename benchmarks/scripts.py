"""What the benchmarks' scripted agents do."""

from agent_runtime.demo.model import Say, Step, Write
from tests.support.scripts import describes


def change(path: str = "app.py", content: str = "FEE = 2\n") -> tuple[Step, ...]:
    """One edit, described in the same turn, as an agent is told to."""
    return Write(path, content), describes(f"Change {path}"), Say("Changed.")
