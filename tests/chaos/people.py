"""People who keep trying, and a ledger of what they asked for and were told."""

import itertools
import random
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field

import httpx

from tests.chaos.rig import CHANNELS
from tests.support.discord_world import controls

_PAUSE = 0.15
_RESUMES = 2


class Over(Exception):
    """The round's time is up. The checks will find whatever was still awaited."""


@dataclass
class Ledger:
    requests: dict = field(default_factory=dict)
    """By prompt or title: the table that must hold exactly one row for it."""
    resumed: set = field(default_factory=set)
    results: dict = field(default_factory=dict)
    votes: dict = field(default_factory=lambda: defaultdict(set))
    """By approval: the decisions that anyone sent."""
    cards: dict = field(default_factory=dict)
    """By land approval: the details and the patch that its approver was shown."""
    confirmed: list = field(default_factory=list)
    """The approval and its state, for each decision that the API confirmed."""
    by_hand: dict = field(default_factory=dict)
    """By commit: the branch that a colleague pushed it to, and its file."""
    merges: set = field(default_factory=set)
    """The commits that merged a pull request."""
    feedback: set = field(default_factory=set)
    """A word from each review comment and red job."""
    fixed: set = field(default_factory=set)
    """The ids of the comments whose fix has landed."""
    joint: list = field(default_factory=list)
    """For each joint change: the files that its parts were asked for."""
    legs: dict = field(default_factory=dict)
    """By its word: when an agent was told to list the files that it finds."""
    surprises: list = field(default_factory=list)
    progress: int = 0
    """How many steps of work got through."""
    over: threading.Event = field(default_factory=threading.Event)
    numbers: itertools.count = field(default_factory=itertools.count)

    def lines(self, prompt):
        """The requests in a run's prompt: several, if they were typed quickly and joined."""
        lines = prompt.splitlines()
        return lines if all(line in self.requests for line in lines) else [prompt]


class Person:
    """Has one conversation, either in Discord or through the API."""

    def __init__(self, rig, ledger, rng):
        self.rig, self.ledger, self.rng = rig, ledger, rng
        self.in_discord = rng.random() < 0.6
        self.project = "payments"
        self.conversation = self.thread = None

    def colleague(self):
        """Someone else, with a conversation of their own in the same project."""
        other = Person(self.rig, self.ledger, random.Random(self.rng.random()))
        other.project = self.project
        return other

    def word(self):
        return f"w{next(self.ledger.numbers):05}w"

    def script(self, *steps):
        """A prompt that makes the model play these steps."""
        self.rig.model.on(prompt := self.word(), *steps)
        return prompt

    def until(self, look):
        while not (found := look()):
            if self.ledger.over.wait(_PAUSE):
                raise Over
        return found

    def call(self, method, path, body=None, *, key=None, client=None, refusals=(), **params):
        """Repeats the request until it has an answer. None for one of the expected refusals."""
        options = {
            "json": body,
            "params": params,
            "headers": {"Idempotency-Key": key} if key else {},
        }

        def attempt():
            try:
                response = (client or self.rig.member).request(method, path, **options)
            except httpx.TransportError:
                return None
            return response.status_code != 503 and response

        response = self.until(attempt)
        if response.status_code in refusals:
            return None
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if "json" in response.headers["Content-Type"] else response.content

    def create(self, table, name, body):
        """Posts it twice, as a client does that missed the first answer."""
        self.ledger.requests[name] = table
        path = f"/v1/{table}"
        made = self.call("POST", path, body, key=name)
        self.call("POST", path, body, key=name)
        return made

    def ask(self, prompt, **fields):
        """The run that the prompt starts. Fields are for the API alone."""
        if self.in_discord and not fields:
            run = self._say(prompt)
        else:
            where = {"project": self.project, "conversation_id": self.conversation}
            run = self.create("runs", prompt, where | {"prompt": prompt} | fields)
        self.conversation = self.conversation or run["conversation_id"]
        return run

    def rest(self, run):
        """The run, once it is neither queued nor running."""

        def resting():
            now = self.call("GET", f"/v1/runs/{run['id']}", wait=2)
            return now["state"] not in ("queued", "running") and now

        run = self.until(resting)
        if run["result"]:
            self.ledger.results.setdefault(run["id"], run["result"])
        self.ledger.progress += not (run["result"] and run["result"]["resumable"])
        return run

    def follow(self, run, decision="approve"):
        """Decides what it asks, and resumes it if a fault ends it. With None, waits for a card.

        A change that goes back to its worker is followed there.
        """
        resumes = 0
        while True:
            run = self.rest(run)
            if not (result := run["result"]):
                if decision is None:
                    return run
                for approval in self.pending(run):
                    self.decide(approval, decision)
                if run["state"] == "awaiting_input":
                    self.answer(run)
            elif result["successor"]:
                run = {"id": result["successor"]}
            elif result["resumable"] and (resumes := resumes + 1) <= _RESUMES:
                run = self.call("POST", f"/v1/runs/{run['id']}/resume")
                self.ledger.resumed.add(run["id"])
            else:
                return run

    def pending(self, run):
        return self.call("GET", "/v1/approvals", run_id=run["id"], state="pending")["items"]

    def decide(self, approval, decision):
        path = f"/v1/approvals/{approval['id']}"
        if decision == "approve" and approval["kind"] == "land":
            card, patch = (
                approval["details"],
                self.call("GET", f"/v1/runs/{approval['run_id']}/diff"),
            )
            self.ledger.cards[approval["id"]] = card, patch
            # To approve a check that a fault kept from passing would waive it.
            if card["land"] == "merge" and any(c["status"] != "passed" for c in card["checks"]):
                decision = "deny"
        self.ledger.votes[approval["id"]].add(decision)
        if not self.in_discord:
            self.vote(approval, decision, self.rig.lead)
        while (now := self.call("GET", path, wait=0.3 * self.in_discord))["state"] == "pending":
            if [each["worker"] for each in now["missing"]] == ["kms-api"]:
                self.vote(approval, decision, self.rig.owner)
                continue
            clicked = self.click(self.rig.lee, f"{decision}:{approval['id']}")
            if clicked and clicked.modal:
                self.rig.discord.submit(self.rig.lee, clicked, "Not now")
        # A second approver comes too late, with the other opinion.
        self.vote(approval, "deny" if decision == "approve" else "approve", self.rig.admin)

    def answer(self, run):
        for asked in self.call("GET", "/v1/questions", run_id=run["id"], state="pending")["items"]:
            path = f"/v1/questions/{asked['id']}/answer"
            self.call("POST", path, {"answers": ["Yes"]}, refusals=[409])

    def vote(self, approval, decision, client):
        path, body = f"/v1/approvals/{approval['id']}/decision", {"decision": decision}
        after = self.call("POST", path, body, client=client, refusals=[409])
        if after and after["state"] != "pending":
            self.ledger.confirmed.append((approval["id"], after["state"]))

    def stop(self, run):
        path = f"/v1/runs/{run['id']}"
        while self.call("GET", path, wait=0.3)["state"] != "finished":
            if self.thread:
                self.click(self.rig.ada, f"stop:{run['id']}")
            else:
                self.call("POST", f"{path}/cancel")

    def click(self, user, custom_id):
        """Presses the button, if Discord shows it yet."""
        if self.ledger.over.is_set():
            raise Over
        discord = self.rig.discord
        for channel in (self.thread, CHANNELS[self.project]):
            for message in discord.posted(channel):
                if any(each.get("custom_id") == custom_id for each in controls(message)):
                    try:
                        return discord.click(user, message, custom_id)
                    except StopIteration:  # It was edited away just now.
                        return None
        return None

    def _say(self, prompt):
        discord, ada = self.rig.discord, self.rig.ada
        if self.thread:
            self.until(lambda: self.thread in discord.world.channels)
            message = discord.say(ada, self.thread, prompt)
        else:
            message = discord.mention(ada, CHANNELS[self.project], prompt)
            self.thread = message["id"]
        self.ledger.requests[prompt] = "runs"
        if self.rng.random() < 0.3:
            discord.replay(message)

        def started():
            time.sleep(_PAUSE)
            place = self.call("GET", f"/v1/discord/places/{self.thread}", refusals=[404])
            if not (conversation := place and place["conversation"]):
                return None
            runs = self.call("GET", "/v1/runs", conversation_id=conversation["id"])["items"]
            return next(
                (run for run in runs[::-1] if prompt in self.ledger.lines(run["prompt"])), None
            )

        return self.until(started)
