"""One round: people work while faults strike, then everything comes to rest and is checked."""

import itertools
import json
import random
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from tests.chaos import pooled, stories
from tests.chaos.faults import KINDS
from tests.chaos.invariants import CHECKS
from tests.chaos.landed import pushes
from tests.chaos.people import Ledger, Over, Person
from tests.support.waiting import within

_PEOPLE = 5
_FAULTS_AT_ONCE = 12
"""Most wait for their lane. With fewer, one slow lane would leave the others idle."""
_TRIES = 2
_REST_SECONDS, _MOST_RESTS = 90, 4


@dataclass
class Tally:
    faults: Counter = field(default_factory=Counter)
    outcomes: Counter = field(default_factory=Counter)
    work: Counter = field(default_factory=Counter)
    queue: Counter = field(default_factory=Counter)
    pool: Counter = field(default_factory=Counter)
    seconds: Counter = field(default_factory=Counter)
    """By phase of a round."""
    violations: list = field(default_factory=list)

    def add(self, other):
        self.faults += other.faults
        self.outcomes += other.outcomes
        self.work += other.work
        self.queue.update(other.queue)
        self.pool.update(other.pool)
        self.seconds += other.seconds
        self.violations += other.violations

    @contextmanager
    def timing(self, phase):
        started = time.monotonic()
        yield
        self.seconds[phase] += round(time.monotonic() - started)


class Round:
    def __init__(self, rig, seed, story_names, tally):
        self._rig, self._seed, self._tally = rig, seed, tally
        self._names = random.Random(seed).sample(story_names, len(story_names))
        self._ledger, self._calm = Ledger(), threading.Event()
        self._lanes = defaultdict(threading.Lock)
        self._told = itertools.count()
        self._people, self._working = ThreadPoolExecutor(2 * _PEOPLE), []
        self._beside = {}
        """By story: its latest telling for a fault. Another story would give that no target."""

    def play(self, kinds, count, deadline):
        """Every story is told at least once, and they go on for as long as the faults do."""
        rig, ledger = self._rig, self._ledger
        stories.prepare(rig.model)
        people, working = self._people, self._working
        with people, ThreadPoolExecutor(_FAULTS_AT_ONCE) as faults:
            try:
                working += [people.submit(self._work) for _ in range(_PEOPLE)]
                deck = enumerate(self._deck(kinds, count))
                with self._tally.timing("s of faults"):
                    list(faults.map(lambda card: self._strike(*card, deadline), deck))
                self._calm.set()
                with self._tally.timing("s to come to rest"):
                    self._come_to_rest()
            finally:
                self._calm.set()
                ledger.over.set()
                faults.shutdown(cancel_futures=True)
        for each in working:
            each.result()
        with self._tally.timing("s to check"):
            self._count()
            for check in CHECKS:
                self._tally.violations += (f"{check.__name__}: {x}" for x in check(rig, ledger))

    def _come_to_rest(self):
        self._wait_for_stories()
        self._working.append(self._people.submit(self._tell, stories.afterwards, "last"))
        self._wait_for_stories()
        with suppress(Over):
            within(_REST_SECONDS / 2, self._at_rest)

    def _wait_for_stories(self):
        """For as long as runs keep ending: a long queue on a busy machine is not a stall."""

        def ended():
            return self._rig.rows("SELECT COUNT(*) FROM runs WHERE state = 'finished'")

        for _ in range(_MOST_RESTS):
            before = ended()
            if not wait(self._working, _REST_SECONDS).not_done or ended() == before:
                return

    def _deck(self, names, count):
        """Each kind by its share, and every kind once before any comes twice."""
        rng = random.Random(self._seed)
        able = [n for n in names if not KINDS[n].needs or getattr(self._rig, KINDS[n].needs)]
        deck = rng.sample(able, len(able))
        while able and len(deck) < count:
            shares = [name for name in able for _ in range(KINDS[name].share)]
            deck += rng.sample(shares, len(shares))
        return deck[:count]

    def _strike(self, number, name, deadline):
        kind, ledger, beside = KINDS[name], self._ledger, self._beside
        rng = random.Random(f"{self._seed} fault {number}")
        with self._lanes[kind.lane]:
            for attempt in range(_TRIES):
                if time.monotonic() > deadline or ledger.over.is_set():
                    return
                if kind.lane in ("runtime", "engine", "bot", "machine", "temporal"):
                    # Faults wait for some work to get through, or no run would ever get far.
                    before = ledger.progress
                    within(5, lambda: ledger.progress > before)  # noqa: B023
                    time.sleep(rng.random() / 2)
                if kind.story and (kind.story not in beside or beside[kind.story].done()):
                    story = stories.STORIES[kind.story], f"{number}.{attempt}"
                    beside[kind.story] = told = self._people.submit(self._tell, *story)
                    self._working.append(told)
                if kind.inject(self._rig, rng):
                    self._tally.faults[name] += 1
                    return

    def _work(self):
        while (number := next(self._told)) < len(self._names) or not self._calm.is_set():
            if not self._tell(stories.STORIES[self._names[number % len(self._names)]], number):
                return

    def _tell(self, story, number):
        """False once the round's time is up."""
        surprises = self._ledger.surprises
        try:
            story(Person(self._rig, self._ledger, random.Random(f"{self._seed} story {number}")))
        except AssertionError as error:
            surprises.append(f"in the story {story.__name__}, {error}")
        except Over:
            surprises.append(f"the story {story.__name__} never came to its end")
            return False
        return True

    def _at_rest(self):
        """Denies what no story waits for, such as the card of a task that a lead gave twice."""
        rig = self._rig
        time.sleep(0.2)
        person = Person(rig, self._ledger, random.Random(0))
        person.in_discord = False
        for (approval,) in rig.rows("SELECT id FROM approvals WHERE state = 'pending'"):
            person.decide({"id": approval}, "deny")
        return rig.discord.connected and not rig.rows(
            "SELECT id FROM runs WHERE state != 'finished' "
            "UNION SELECT id FROM schedules WHERE state = 'active' "
            "UNION SELECT id FROM deliveries WHERE due_at IS NOT NULL"
        )

    def _count(self):
        rig, tally = self._rig, self._tally
        results = [json.loads(r) for (r,) in rig.rows("SELECT result FROM runs") if r]
        tally.outcomes.update(result["outcome"] for result in results)
        tally.work["requests"] += len(self._ledger.requests)
        tally.work["commits"] += sum(bool(result["commit"]) for result in results)
        tally.queue["pushes to main"] += len(sizes := [size for _, size in pushes(rig)])
        tally.queue["batches of more than one"] += sum(size > 1 for size in sizes)
        tally.queue["culprits"] += sum(result["code"] == "checks_failed" for result in results)
        tally.queue["conflicts"] += sum(result["code"] == "conflict" for result in results)
        if rig.pool:
            for moment in ("turn", "check"):
                aimed = (n for name, n in tally.faults.items() if name.endswith(f"-in-{moment}"))
                tally.pool[f"faults in mid-{moment}"] += sum(aimed)
            tally.pool.update(pooled.counts(rig))
        tally.work["pull requests"] += len(rig.hub.pulls)
        tally.work["messages"] += sum(
            len(rig.discord.posted(channel)) for channel in list(rig.discord.world.messages)
        )
        for table in ("runs", "approvals", "receipts"):
            tally.work[table] += rig.rows(f"SELECT COUNT(*) FROM {table}")[0][0]
