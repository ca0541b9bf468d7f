from pathlib import Path

from agent_runtime.core.events import DomainEvent
from tests.support.idle_runtime import idle_runtime

PAGE = Path(__file__).parents[2] / "docs" / "events.md"


def leaves(base):
    below = [each for each in base.__subclasses__() if each.__module__.startswith("agent_runtime")]
    return [leaf for each in below for leaf in leaves(each)] if below else [base]


def row(runtime, event):
    first, *others = sorted(
        runtime.reactions_to(event), key=lambda r: r.__name__ != "queue_webhooks"
    )
    assert first.__name__ == "queue_webhooks"
    names = ", ".join(f"`{each.__name__}`" for each in others) or "None"
    return f"| `{getattr(event, 'type', 'investigation.*')}` | `{event.__name__}` | {names} |"


async def test_the_page_says_what_follows_each_event(tmp_path):
    async with idle_runtime(tmp_path) as runtime:
        expected = {row(runtime, event) for event in leaves(DomainEvent)}
        reactions = {f"`{each.__name__}`" for _, each in runtime.reactions}
    table, _, explained = PAGE.read_text().partition("## The reactions")

    assert {line for line in table.splitlines() if line.startswith("| `")} == expected
    assert {name for name in reactions if name not in explained} == set()
