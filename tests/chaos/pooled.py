"""The guarantees of a pool. Like the others, each yields its violations."""

import json
import re
from collections import defaultdict
from datetime import datetime

from agent_runtime.execution import transcript
from agent_runtime.workspace.repository import Repository
from tests.chaos.pool import LOST_SECONDS
from tests.chaos.snare import LATE, request_in
from tests.chaos.stories import LEG, LISTED
from tests.support.repos import git
from tests.support.waiting import within

_LOST = re.compile(r"The machine (\w+) was lost\.")
_WORD = rb"(?<![a-z0-9])w\d{5}w"
"""There is one in every prompt of a story, and in every file that an agent writes."""


def _transcripts(rig):
    return (rig.site.data / "runtime/transcripts").iterdir()


def _losses(rig):
    """Each time that a run lost a machine: the run, the machine and the moment."""
    for path in _transcripts(rig):
        for entry in transcript.parsed(transcript.read(path)):
            if entry["type"] == "notice" and (lost := _LOST.fullmatch(entry["text"])):
                yield path.stem, lost[1], datetime.fromisoformat(entry["at"]).timestamp()


def losses(rig, ledger):
    """A run loses no machine to a drain, a planned stop, or anything that befalls Temporal."""
    query = "SELECT run_id, MIN(at) FROM events WHERE type = 'run.running' GROUP BY run_id"
    started = dict(rig.rows(query))
    for run_id, name, at in _losses(rig):
        if not rig.pool.machines[name].was_absent(started[run_id] / 10**6, at):
            yield f"{run_id} lost {name}, which was neither killed nor cut off"


def late_machines(rig, ledger):
    """What a machine does after its time is up reaches no transcript, result or snapshot."""
    for path in _transcripts(rig):
        if LATE.encode() in path.read_bytes():
            yield f"a late machine was heard in {path.stem}"
    for (run_id,) in rig.rows(f"SELECT id FROM runs WHERE result LIKE '%{LATE}%'"):
        yield f"a late machine changed the result of {run_id}"
    query = "SELECT DISTINCT project, tree FROM snapshots JOIN runs ON runs.id = run_id"
    for project, tree in rig.rows(query) if rig.pool else ():
        if any(LATE in name for name in _names_in(rig, project, tree)):
            yield f"a late machine wrote to the snapshot {tree}"


def moves(rig):
    """The notices that a conversation has moved, oldest first."""
    notices = rig.rows(
        "SELECT events.id, conversation_id, place, data FROM events "
        "JOIN conversations ON conversations.id = conversation_id "
        "WHERE type = 'conversation.notice' ORDER BY events.id"
    )
    return [each for each in notices if json.loads(each.data)["code"] == "machine"]


def told_of_moves(rig, ledger):
    """A conversation whose agent has a home on several hosts was told of each."""
    told, hosts = defaultdict(str), defaultdict(set)
    for move in moves(rig):
        told[move.conversation_id] += json.loads(move.data)["text"]
    for name, data in rig.data_folders.items():
        for home in data.glob("runtime/conversations/*/codex"):
            hosts[home.parent.name].add(name)
    for own, whole in rig.rows("SELECT id, part_of FROM conversations"):
        if len(hosts[own]) > 1 and not all(name in told[whole or own] for name in hosts[own]):
            yield f"{own} has been on {sorted(hosts[own])}, but was told {told[whole or own]!r}"


def snapshots(rig, ledger):
    """A turn finds the files of its conversation's last snapshot: no fewer, and no lost edits."""
    for prompt, at, found in _listings(rig, ledger):
        last = rig.rows(
            "SELECT tree FROM snapshots WHERE conversation_id IN "
            f"(SELECT conversation_id FROM runs WHERE prompt = '{prompt}') "
            f"AND created_at < {int(at * 10**6)} ORDER BY seq DESC LIMIT 1"
        )
        names = _names_in(rig, "payments", last[0].tree) if last else ()
        if found != (saved := {name for name in names if name.startswith(LEG)}):
            yield f"{prompt} found {sorted(found)}, but the last snapshot has {sorted(saved)}"


def _listings(rig, ledger):
    for asked in rig.model.requests:
        if listed := re.search(rf"(?m)^{LISTED}(w\d+w)(.*)", "\n".join(asked.tool_outputs)):
            yield request_in(asked), ledger.legs[listed[1]], set(listed[2].split())


def _names_in(rig, project, tree):
    store = Repository(rig.site.data / "runtime/repositories" / project, "", "main", {}).git.folder
    listed = git(store, "ls-tree", "-r", "--name-only", tree)
    return [path.rpartition("/")[2] for path in listed.splitlines()]


def history(rig, ledger):
    """Temporal has stored tickets, and no prompt, code or secret."""
    if not rig.pool:
        return
    stored = rig.pool.stored_by_temporal()
    if b"tkt_" not in stored:
        yield "Temporal's database shows no ticket, so nothing in it can be seen"
    if found := re.search(_WORD, stored):
        yield f"Temporal holds {found[0].decode()}, from a prompt or a file"
    secrets = {"the model's key": rig.site.env["MODEL_KEY"], "a person's token": rig.member.token}
    secrets |= {f"the token of {each.name}": each.token for each in rig.machines}
    yield from (f"Temporal holds {name}" for name, x in secrets.items() if x.encode() in stored)


def shut_down(rig):
    """No slot or ticket is left, as seen by the runtime, Temporal, and each machine's drain."""
    if not rig.pool:
        return
    within(2 * LOST_SECONDS, lambda: not any(_in_use(rig)))
    yield from _in_use(rig)
    for machine in rig.machines:
        machine.program.launcher.terminate()
    within(2 * LOST_SECONDS, lambda: not any(each.program.running for each in rig.machines))
    for machine in rig.machines:
        if machine.program.running:
            yield f"{machine.name} cannot drain: it still has a slot or a lease in use"
            machine.program.stop()
    rig.pool.temporal.kill()


def _in_use(rig):
    pool = rig.admin.ok("GET", "/v1/machines")
    for each in pool["machines"]:
        if (each["state"], each["jobs"]) != ("ready", 0):
            yield f"{each['name']} is {each['state']}, with {each['jobs']} jobs"
    if pool["waiting"]:
        yield f"{pool['waiting']} jobs still wait for a slot"
    if tickets := rig.pool.open_tickets():
        yield f"Temporal still has the tickets {tickets}"


def counts(rig):
    """What the faults did to the work."""
    lost = rig.rows("SELECT id FROM runs WHERE result LIKE '%machine_lost%'")
    return {
        "machines lost by a run": len(list(_losses(rig))),
        "runs ended by that": len(lost),
        "late answers": rig.model.snare.late + rig.witness.snare.late,
        "moves": len(moves(rig)),
    }
