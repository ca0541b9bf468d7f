"""What people do while things break. A story expects no outcome: the checks judge afterwards."""

import time
from datetime import UTC, datetime, timedelta

from agent_runtime.demo import investigation as demo
from agent_runtime.demo.model import Answer, Ask, Call, Hang, Run, Say, Tokens, Write
from tests.chaos.pull_stories import joint, review, revisions
from tests.support.scripts import describes

RAN = "ran-42-"
"""Followed by the story's word, this is in no command, only in the output of one that ran."""
LEG, LISTED = "leg-", "listed:"
"""How the files of `travel` are named, and what starts its agent's list of them."""

_AGREED = {"agreed": ["Use Decimal."], "disputed": [], "recommendation": "Move fees to Decimal."}
_PASSED = {"verdict": "pass", "summary": "It does what was asked.", "findings": []}


def prepare(model):
    model.on("Write a hand-off summary", Say("Fees.\n## Recent decisions\n- Half up."))
    model.on("Sum it up fairly", Answer(_AGREED))
    model.on("sums it up like this", Answer(_AGREED))
    model.on("Resolve the conflict", Run("sed -i '/^[<|=>]\\{7\\}/d' *.txt"), Say("Kept both."))
    renumber = 'for f in $(git status -s | grep -o "w[0-9]*w.w[0-9]*w.sql"); do mv $f ${f#*.}; done'
    model.on("Make the change pass its checks", Run(renumber), Say("Renumbered."))


def _edit(person, path="{}.py"):
    """One agent in three does not describe its change, even when it is asked to."""
    name = person.word()
    words = [describes(f"Add {name}", f"Since {name} was missing.\n\n- 하나")]
    write = Write(path.format(name), f"NAME = {name!r}\n")
    return person.script(write, *words * (person.rng.random() < 2 / 3), Say(f"Wrote {name}."))


def _talk(person, *first):
    return person.script(*first, Say(f"Answer {person.word()}."))


def chat(person):
    long = "\n".join(f"{person.word()} {'가나다 ' * 20}" for _ in range(60))
    person.follow(person.ask(_talk(person)))
    queued = [person.ask(person.script(Say(long))), person.ask(_talk(person))]
    for run in queued:
        person.follow(run)


def branch(person):
    person.follow(person.ask(_edit(person)))


def merge(person):
    person.project = "trunk"
    for _ in range(2):
        person.follow(person.ask(_edit(person)))


def _line_up(person, *paths, withdraw=False):
    """A colleague for each path gets a card, and all the cards are approved at once."""
    person.project = "trunk"
    people = [person.colleague() for _ in paths]
    asked = [each.ask(_edit(each, path)) for each, path in zip(people, paths, strict=True)]
    runs = {each: each.follow(run, None) for each, run in zip(people, asked, strict=True)}
    with person.rig.witness.holding():
        for each, run in runs.items():
            for card in each.pending(run):
                each.decide(card, "approve")
    if withdraw:
        leaving = person.rng.choice(list(runs.values()))
        person.call("POST", f"/v1/runs/{leaving['id']}/cancel", refusals=[409])
    for each, run in runs.items():
        each.follow(run)


def batch(person):
    _line_up(person, *["{}.py"] * 4)


def clash(person):
    """Two migrations have the same number, so each passes alone, and they fail together."""
    migration = person.word() + ".{}.sql"
    _line_up(person, "{}.py", migration, migration, "{}.py")


def conflict(person):
    _line_up(person, *[f"{person.word()}.txt"] * 2)


def withdrawal(person):
    """The change that was withdrawn is resumed, and so comes back on a new card."""
    _line_up(person, *["{}.py"] * 3, withdraw=True)


def retitled(person):
    person.project = person.rng.choice(["payments", "trunk"])
    run, words = person.follow(person.ask(_edit(person)), None), {"title": person.word()}
    for card in person.pending(run):
        person.call("POST", f"/v1/approvals/{card['id']}/edit", words, refusals=[409])
        titles = [each["details"]["title"] for each in person.pending(run)]
        assert titles == [words["title"]], f"{run['id']} has the cards {titles} after an edit"
    person.follow(run)


def reply(person):
    """A reply changes no file. The card is approved either while it runs, or afterwards."""
    person.project = "trunk"
    run = person.follow(person.ask(_edit(person)), None)
    cards, thanks = person.pending(run), person.ask(_talk(person))
    if person.rng.random() < 0.5:
        person.follow(run)
    elif (result := person.rest(thanks)["result"]) and result["outcome"] == "succeeded":
        assert person.pending(run) == cards, f"{thanks['id']} did not leave the card alone"
    for each in (thanks, run):
        person.follow(each)


def pull_request(person):
    person.project, prompt = "forge", _edit(person)
    # After the edit's script, since the reviewer is shown the request and the latest script wins.
    person.rig.model.on("Review this change.", Answer(_PASSED))
    person.follow(person.ask(prompt))


def revert(person):
    person.project = "trunk"
    run = person.follow(person.ask(_edit(person)))
    if run["result"]["commit"]:
        person.follow(person.call("POST", f"/v1/runs/{run['id']}/revert"))


def rollback(person):
    for _ in range(2):
        person.follow(person.ask(_edit(person)), "deny")
    snapshots = person.call("GET", f"/v1/conversations/{person.conversation}/snapshots")["items"]
    if snapshots:
        person.follow(person.call("POST", f"/v1/snapshots/{snapshots[-1]['id']}/restore"))


def denied(person):
    person.follow(person.ask(_edit(person)), "deny")


def blocked(person):
    """Whatever card comes is approved, so only the guard keeps this out of the repository."""
    person.follow(person.ask(_edit(person, "../contracts/{}.py")))


def scope(person):
    path = f"contracts/{person.word()}.py"
    wish = Call("request_scope", {"paths": [path], "reason": "The contract changes too."})
    # If the wish comes to nothing, the file is outside the scope.
    person.follow(person.ask(_talk(person, wish, Write(f"../{path}", "GRANTED = True\n"))))


def proposal(person):
    """An edit of the neighbour's goes to the neighbour's own run."""
    for offer in person.follow(person.ask(_edit(person, "../kms-api/{}.py")))["result"]["offers"]:
        person.follow(person.call("POST", f"/v1/offers/{offer['id']}/accept"))


def question(person):
    person.follow(person.ask(_talk(person, Ask("Round half up?"))))


def fork(person):
    person.in_discord = False
    person.follow(person.ask(_edit(person)), "deny")
    person.conversation = person.call("POST", f"/v1/conversations/{person.conversation}/fork")["id"]
    person.follow(person.ask(_edit(person)))


def travel(person):
    """Each try at a turn lists what earlier ones left, and adds a file that no other try does."""
    mark = f"{LEG}{person.word()}-"

    def look_and_write(_):
        person.ledger.legs[leg := person.word()] = time.time()
        return Run(f"echo {LISTED}{leg} $(ls | grep {mark}); echo leg > {mark}{leg}.md")

    for _ in range(3):
        person.follow(person.ask(_talk(person, look_and_write)), "deny")


def superseded(person):
    person.follow(person.ask(_edit(person)), None)
    person.follow(person.ask(_edit(person)))


def stopped(person):
    person.stop(person.ask(person.script(Run("echo half > draft.txt; sleep 600 &"), Hang())))


def command(person):
    risky = Run(f"git reset --hard; echo ran-$((6 * 7))-{person.word()}")
    person.follow(person.ask(_talk(person, risky)), person.rng.choice(["approve", "deny"]))


def _open_a_thread(person):
    """A request with fields goes through the API. In a thread's conversation, it shows there."""
    if person.in_discord:
        person.follow(person.ask(_talk(person)))


def write(person):
    _open_a_thread(person)
    prompt = _talk(person, Write("notes.md", f"# {person.word()}\n"))
    person.follow(person.ask(prompt, kind="write", topic=prompt, paths=["notes.md"]))


def consult(person):
    _open_a_thread(person)
    person.follow(person.ask(person.word(), kind="consult", rounds=1))


def delegation(person):
    person.project, task = "desk", _edit(person)
    delegate = Call("delegate", {"worker": "wallet-api", "task": task})
    prompt = _talk(person, delegate)
    person.rig.model.on(f"Its request: {task}", Say("The task is over."))
    person.follow(person.ask(prompt))
    family = person.call("GET", "/v1/runs", conversation_id=person.conversation, kind="code")
    for child in family["items"]:
        person.follow(child)


def handoff(person):
    """A callback goes out from one session, and comes back to its successor."""
    person.follow(person.ask(_talk(person)))
    body = {"project": "payments", "prompt": (task := _edit(person))}
    body["callback"] = {"conversation_id": person.conversation, "resume_required": True}
    person.rig.model.on(f"Its request: {task}", Say("The task is over."))
    errand = person.create("runs", task, body)
    person.follow(person.ask(_talk(person, Tokens(input=200_000))))
    person.follow(errand)


def schedule(person):
    at, prompt = datetime.now(UTC) + timedelta(seconds=5), _talk(person)
    body = {"project": "payments", "kind": "chat", "prompt": prompt, "at": at.isoformat()}
    # An outage may outlast the five seconds, and a time in the past is refused.
    if person.call("POST", "/v1/schedules", body, key=prompt, refusals=[422]):
        person.ledger.requests[prompt] = "runs"


def investigation(person):
    demo.script(person.rig.model, symptom := person.word())
    body = {"project": "payments", "symptom": symptom, "evidence": demo.BUNDLES[0]}
    path = f"/v1/investigations/{person.create('investigations', symptom, body)['id']}"
    for number, bundle in enumerate(demo.BUNDLES[1:]):
        if person.call("GET", path, wait=30)["state"] == "awaiting_evidence":
            person.call("POST", f"{path}/evidence", {"evidence": bundle}, key=f"{symptom}{number}")
            person.ledger.progress += 1


def external(person):
    title = person.word()
    approval = person.create("approvals", title, {"project": "payments", "title": title})
    person.decide(approval, person.rng.choice(["approve", "deny"]))


def afterwards(person):
    """The one story that expects an outcome: once the faults are over, work must get done."""
    person.in_discord = True
    result = person.follow(person.ask(_edit(person)))["result"]
    assert result["commit"], f"nothing landed, with no fault left: {result['summary']}"


STORIES = {
    story.__name__: story
    for story in (
        *(chat, branch, merge, pull_request, revert, rollback),
        *(revisions, review, joint),
        *(batch, clash, conflict, withdrawal, retitled, reply),
        *(denied, blocked, scope, proposal, question, fork, superseded, stopped, command),
        *(write, consult, delegation, handoff, schedule, investigation, external, travel),
    )
}
