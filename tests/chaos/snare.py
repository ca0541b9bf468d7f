"""Holds a turn or a check in its middle, so that a fault can strike just there."""

import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field

from agent_runtime.demo.model import Say, ScriptedModel, Write
from tests.support.waiting import within

LATE = "from-a-late-machine"
"""What an agent says and writes once its machine's time is up."""

_REQUEST = re.compile(r"(?:\A|\n---\n\n|<request-[^>]*>\n)(w\d+w)(?:\n</request-\w+>)?\Z")


@dataclass
class Catch:
    machine: str
    freed: threading.Event = field(default_factory=threading.Event)
    late: bool = False
    """It was held until the runtime must have written its machine off."""


class Snare:
    def __init__(self):
        self._places, self._in_use = [], threading.Lock()
        self.late = 0
        """How many were let go too late."""

    @property
    def is_set(self):
        return bool(self._places)

    @contextmanager
    def set(self, seconds):
        """The next catch, or None. It is held until the block ends."""
        with self._in_use:
            self._places.append(caught := [])
            within(seconds, lambda: caught)
            try:  # Of the catch and of us, only one can take the place away.
                self._places.pop()
            except IndexError:
                within(seconds, lambda: caught)
        try:
            yield caught[0] if caught else None
        finally:
            for each in caught:
                each.freed.set()

    def passes(self, machine):
        """Called from within work on a machine, or on None. False if it is let go too late."""
        if not machine:
            return True
        try:
            self._places.pop().append(catch := Catch(machine))
        except IndexError:
            return True
        catch.freed.wait()
        self.late += catch.late
        return not catch.late


class SnaringModel(ScriptedModel):
    def __init__(self):
        super().__init__()
        self.snare = Snare()
        self.machine_of = lambda request: None

    def script(self, request):
        steps, asked = super().script(request), request_in(request)
        # An agent that has tools to call is caught after the first, when it has something to lose.
        begun = request.calls or isinstance(steps[0], Say)
        if self.snare.is_set and asked and begun and not self.snare.passes(self.machine_of(asked)):
            return [*steps[: request.position], Say(LATE), Write(f"{LATE}.py", f"# {LATE}\n")]
        return steps


def request_in(request):
    """The story's word, if that is what the turn is asked, and not only something it is shown."""
    found = _REQUEST.search(request.prompt)
    return found and found[1]
