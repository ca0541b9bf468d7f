"""The branch that a list of conversations shows for each."""

from sqlalchemy import event

from agent_runtime.api.conversations import with_branches
from agent_runtime.changes import branches
from agent_runtime.conversations import store as conversations
from tests.support.idle_runtime import idle_runtime

MADE = [
    [("old", "a1", False), ("current", "b2", True), ("apart", "c3", False)],
    [("first", "a1", False), ("last", "b2", False), ("reserved", None, True)],
    [],
]


async def test_one_query_finds_the_branches_of_all(tmp_path, database_url):
    def shown(conn, threads):
        for thread, made in zip(threads, MADE, strict=True):
            usual = {"project": "payments", "conversation_id": thread, "target": "main"}
            for name, tip, current in made:
                branches.add(conn, name=name, tip=tip, current=current, ours=True, **usual)
        listed, statements = [conversations.get(conn, each) for each in threads], []
        event.listen(conn, "before_execute", lambda *sent: statements.append(sent))
        names = [each.branch and each.branch.name for each in with_branches(conn, listed)]
        return names, len(statements)

    async with idle_runtime(tmp_path, database_url) as runtime:
        threads = [(await runtime.ask("hi")).conversation_id for _ in MADE]
        assert await runtime.db.transact(shown, threads) == (["current", "last", None], 1)
