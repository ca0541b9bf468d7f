"""The guarantees, checked from the database's rows, the origin, Discord, the model and the disk.

Each check yields a sentence for every violation that it finds.
"""

import json
import re
import signal
from collections import Counter, defaultdict
from contextlib import suppress

import psutil

from agent_runtime.cli.serve import EX_TEMPFAIL
from agent_runtime.workspace.checkouts import COPY, SPARES
from tests.chaos import host, pooled, pulls
from tests.chaos.landed import heads, landings, revisions
from tests.chaos.snare import request_in
from tests.chaos.stories import RAN
from tests.support.checkouts import checkout_keys
from tests.support.discord_world import controls
from tests.support.waiting import within

_SETTLED = "('approval.approved', 'approval.denied', 'approval.expired', 'approval.voided')"
_STATES = {"approve": "approved", "deny": "denied"}
_MISTAKE = re.compile(
    r"\\n[ |]*((?:Type|Attribute|Name|UnboundLocal|Assertion|Index|Key)Error\b[^\"]{0,200})"
)
_PAUSED = "Simdeong paused your last turn"
_FOOTER = re.compile(r"(?:-# |· )([0-9a-f]{6})(?: · (\d+)/(\d+))?\Z")


def requests(rig, ledger):
    """No accepted request is lost, and each run has exactly one result."""
    runs = rig.rows("SELECT id, prompt, state, held, result FROM runs")
    external = rig.rows("SELECT details FROM approvals WHERE kind = 'external'")
    stored = {
        "runs": Counter(
            line
            for run in runs
            if run.id not in ledger.resumed
            for line in ledger.lines(run.prompt)
        ),
        "approvals": Counter(json.loads(details)["title"] for (details,) in external),
        "investigations": Counter(t for (t,) in rig.rows("SELECT title FROM investigations")),
    }
    for name, table in ledger.requests.items():
        if stored[table][name] != 1:
            yield f"the request {name} is {stored[table][name]} times in {table}"
    endings = Counter(i for (i,) in rig.rows("SELECT run_id FROM events WHERE type='run.finished'"))
    for run in runs:
        if (run.state, bool(run.held), endings[run.id]) != ("finished", False, 1):
            yield f"{run.id} is {run.state}, and has ended {endings[run.id]} times"
            continue
        result = json.loads(run.result)
        told = ledger.results.get(run.id, result)
        if any(told[key] != result[key] for key in ("outcome", "summary", "commit")):
            yield f"the result of {run.id} changed from {told} to {result}"
        if result["code"] == "internal":
            yield f"{run.id} ended in an internal error: {result['summary']}"
        for artifact in result["artifacts"]:
            got = rig.member.get(f"/v1/runs/{run.id}/artifacts/{artifact['path']}")
            if (got.status_code, len(got.content)) != (200, artifact["size"]):
                yield f"{run.id} cannot give its {artifact['path']}"
    yield from ledger.surprises


def turns(rig, ledger):
    """The model gets a request once for each run of it, and again only after a planned stop."""
    prompts = rig.rows("SELECT prompt FROM runs")
    runs, given = Counter(line for (p,) in prompts for line in ledger.lines(p)), defaultdict(set)
    for asked in rig.model.requests:
        if (word := request_in(asked)) in ledger.requests and _PAUSED not in asked.prompt:
            # The requests of one turn, and an engine's own retries, agree in both.
            given[word].add((asked.body.get("prompt_cache_key"), len(asked.prompts)))
    for word, times in given.items():
        if len(times) > runs[word]:
            yield f"the model got {word} {len(times)} times, in {runs[word]} runs"


def approvals(rig, ledger):
    """No approval is settled twice or against its votes, and no command runs without its own."""
    rows = rig.rows("SELECT id, state, details FROM approvals")
    audit = Counter(s for (s,) in rig.rows(f"SELECT subject FROM audit WHERE action IN {_SETTLED}"))
    for row in rows:
        if audit[row.id] != 1:
            yield f"{row.id} is {row.state}, and was settled {audit[row.id]} times"
        if row.state in _STATES.values() and row.state not in map(
            _STATES.get, ledger.votes[row.id]
        ):
            yield f"{row.id} is {row.state}, which nobody asked for in time"
    states = {row.id: row.state for row in rows}
    for (approval, state), times in Counter(ledger.confirmed).items():
        if (states.get(approval), times) != (state, 1):
            yield f"{approval} was confirmed {state} {times} times, and is {states.get(approval)}"
    allowed = "".join(row.details for row in rows if row.state == "approved")
    outputs = "".join(output for asked in rig.model.requests for output in asked.tool_outputs)
    for word in set(re.findall(rf"{RAN}(w\d+w)", outputs)):
        if word not in allowed:
            yield f"the command {word} ran without approval"


def deliveries(rig, ledger):
    """Each result and card reaches its thread once, and shows the latest state."""
    shown, pieces = {}, Counter()
    for channel in list(rig.discord.world.messages):
        for message in rig.discord.posted(channel):
            shown[message["id"]] = message
            if footer := _FOOTER.search(message["content"]):
                pieces[channel, footer[1], int(footer[2] or 1)] += 1
            for control in controls(message):
                if control.get("custom_id", "").startswith(("approve:", "stop:")):
                    yield f"a message still offers {control['custom_id']}"
    for (channel, reference, _), times in pieces.items():
        if times > 1:
            yield f"the message {reference} is {times} times in {channel}"

    for (slot,) in rig.rows("SELECT slot FROM deliveries WHERE due_at IS NOT NULL"):
        yield f"{slot} is still owed"
    slots = {row.slot: row for row in rig.rows("SELECT slot, message_id, error FROM deliveries")}
    runs = rig.rows("SELECT id, kind, place, result FROM runs WHERE place IS NOT NULL")
    threads = {run.id: json.loads(run.place)["thread_id"] for run in runs}
    owed = {f"result:{run.id}": run.id for run in runs if run.kind != "handoff" and run.result}
    owed |= {f"approval:{i}": run_id for i, run_id in rig.rows("SELECT id, run_id FROM approvals")}
    news = (slot.partition(":")[2] for slot in slots if slot.startswith("discord:pull_request:"))
    moves = (f"notice:{move.id}" for move in pooled.moves(rig) if move.place)
    for slot, run_id in (owed | dict.fromkeys([*news, *moves])).items():
        delivery = slots.get(f"discord:{slot}")
        if not (message := delivery and shown.get(delivery.message_id)):
            yield f"{slot} never reached Discord: {delivery}"
            continue
        channel, footer = message["channel_id"], _FOOTER.search(message["content"])
        if channel != threads.get(run_id, channel):
            yield f"{slot} is in {channel}, not in its thread"
        if not all(pieces[channel, footer[1], n + 1] for n in range(int(footer[3] or 1))):
            yield f"{slot} lacks a piece"


def sessions(rig, ledger):
    """A conversation has one live session at most, and each receipt tells the truth."""
    history = defaultdict(dict)
    for row in rig.rows("SELECT conversation_id, id, status FROM sessions ORDER BY seq"):
        history[row.conversation_id][row.id] = row.status
    for conversation, statuses in history.items():
        if [s for s in statuses.values() if s not in ("closed", "handed_off")] not in (
            [],
            ["active"],
        ):
            yield f"{conversation} has the sessions {statuses}"
    unread = {run_id for (run_id,) in rig.rows("SELECT receipt_for FROM notes")}
    for receipt in rig.rows("SELECT * FROM receipts"):
        if (receipt.status == "pending") != (receipt.run_id in unread):
            yield f"the receipt of {receipt.run_id} is {receipt.status}, unlike its note"
        if receipt.status == "pending":
            continue
        statuses = history[receipt.conversation_id]
        first, last = map(
            list(statuses).index, (receipt.origin_session, receipt.received_in_session)
        )
        between = set(list(statuses.values())[first:last])
        truth = (
            "discontinuity" if between - {"handed_off"} else "handed_off" if between else "received"
        )
        if receipt.status != truth:
            yield f"the receipt of {receipt.run_id} says {receipt.status}, but it was {truth}"
        if not _agent_knows(rig, receipt):
            yield f"the receipt of {receipt.run_id} is signed, but its agent never saw the result"


def _agent_knows(rig, receipt):
    """A turn may have died before it called the model. Then the next one must carry the result."""

    def seen():
        prompts = (prompt for asked in rig.model.requests for prompt in asked.prompts)
        return any(f"Result of {receipt.run_id}" in prompt for prompt in prompts)

    if not seen():
        here = {"project": None, "conversation_id": receipt.conversation_id}
        rig.member.run("What do you know?", kind="chat", **here)
    return seen()


def restarts(rig, ledger):
    """A planned stop or a reload ends no run, and answers no question."""
    yield from rig.lapses
    if any("Nobody answered. Go on" in asked.text for asked in rig.model.requests):
        yield "an agent was told to go on without its answer"


def mistakes(rig, ledger):
    """No fault brings out a mistake in the code, not even one that a retry then hides."""
    for program in (rig.runtime, *(machine.program for machine in rig.machines)):
        for line in program.log.read_text(errors="replace").splitlines():
            last = line.rpartition("Traceback (most recent call last)")[2]
            if '"exception"' in line and (found := _MISTAKE.search(last)):
                yield f"the {program.name} logged {found[1]}"


def leftovers(rig, ledger):
    """No process, lock, checkout or queued change is left, and no program died. Ends the round."""
    for (run_id,) in rig.rows("SELECT run_id FROM landing_queue"):
        yield f"{run_id} is still in the landing queue"
    # First, since every sandbox ends with the runtime.
    if not within(3, lambda: all(_command(each) != "sleep 600" for each in host.descendants())):
        yield "a command has outlived its run"
    if not within(20, lambda: not _copies(rig)):
        yield f"the checks' checkouts {_copies(rig)} were never released"
    yield from pooled.shut_down(rig)
    rig.bot.stop()
    rig.runtime.stop()
    for program in (rig.runtime, rig.bot, *(machine.program for machine in rig.machines)):
        expected = {0, -signal.SIGKILL, *[EX_TEMPFAIL] * (program is rig.runtime)}
        if others := set(program.exits) - expected:
            yield f"the {program.name} exited with {others}"

    def strays():
        database = rig.mariadb and rig.mariadb.process.pid
        return [process for process in host.descendants() if process.pid != database]

    within(3, lambda: not strays())
    for process in strays():
        if (command := _command(process)) is not None:
            yield f"the process {command[:200]} is left"
    for path in rig.site.origin.path.rglob("*.lock"):
        yield f"{path.relative_to(rig.folder)} is left"
    for name, data in rig.data_folders.items():
        yield from (f"on {name}, {each}" for each in _left_on_disk(rig, data / "runtime"))


def _left_on_disk(rig, root):
    for pattern in ("repositories/**/*.lock", "checkouts/*/*.lock", "scratch/*"):
        yield from (f"{path.relative_to(root)} is left" for path in root.glob(pattern))

    conversations = {i for (i,) in rig.rows("SELECT id FROM conversations")}
    owners, spares = Counter(), defaultdict(list)
    for folder in root.glob("checkouts/*"):
        if not (folder / "state.json").exists():
            yield f"the checkout {folder.name} is broken"
        elif (state := json.loads((folder / "state.json").read_text()))["key"] in conversations:
            owners[state["key"]] += 1
        else:
            spares[state["repository"]].append(state["key"])
    yield from (f"{key} has {count} checkouts" for key, count in owners.items() if count > 1)
    for repository, keys in spares.items():
        if len(keys) > SPARES + 1:  # One more is kept with the spare engine.
            yield f"{len(keys)} checkouts of {repository} belong to no conversation: {keys}"


def _copies(rig):
    keys = ((name, key) for name, data in rig.data_folders.items() for key in checkout_keys(data))
    return [f"{key} on {name}" for name, key in keys if key and key.startswith(COPY)]


def _command(process):
    with suppress(psutil.Error):
        return " ".join(process.cmdline())
    return None


CHECKS = (
    requests,
    turns,
    approvals,
    landings,
    heads,
    revisions,
    pulls.pull_requests,
    pulls.colleagues,
    pulls.following,
    pulls.answers,
    pulls.joint_changes,
    deliveries,
    sessions,
    restarts,
    mistakes,
    pooled.losses,
    pooled.late_machines,
    pooled.told_of_moves,
    pooled.snapshots,
    pooled.history,
    leftovers,
)
