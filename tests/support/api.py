"""Helpers for tests of the HTTP API itself."""

import json
import socket
from contextlib import contextmanager
from itertools import count

import httpx
import msgspec

from bot import models
from tests.support.runtime import CHANNEL, MEMBER_ROLE

_THREADS = count(1000)

# A second project, which only the role `outsider` can see.
TWO_PROJECTS = {
    "projects": {
        "ledger": {
            "repo": "origin.git",
            "members": ["outsider"],
            "workers": {"books": {"writeAllowlist": ["**"]}},
        }
    }
}


def refused(response, status, code=None):
    """The problem's `detail`, once it is seen to be a problem of this status and code."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    problem = response.json()
    assert (problem["status"], problem["code"]) == (status, code or problem["code"])
    return problem["detail"]


def as_received(record):
    """One of the runtime's records, as the bot reads it from the API."""
    kind = getattr(models, type(record).__name__)
    return msgspec.json.decode(record.model_dump_json(), type=kind)


def ask(client, title="Deploy?", project="payments", **fields):
    """An external approval: the cheapest way to make a record and an event."""
    return client.ok("POST", "/v1/approvals", {"project": project, "title": title, **fields})


def park(site, prompt="Which worker?"):
    """A run from Discord that waits for someone to pick its worker, and so starts no engine."""
    origin = {"channel_id": CHANNEL, "thread_id": str(next(_THREADS))}
    return site.person("40", MEMBER_ROLE).start(prompt, worker=None, discord=origin)


@contextmanager
def listening(client, after=None, **params):
    """The events of a stream that is open by the time this is entered."""
    headers = {} if after is None else {"Last-Event-ID": str(after)}
    with client.stream("GET", "/v1/events", params=params, headers=headers) as response:
        assert response.status_code == 200
        yield (json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: "))


def through(events, approval):
    """The events up to and with the first about this approval."""
    seen = []
    for event in events:
        seen.append(event)
        if event["data"].get("approval_id") == approval["id"]:
            return seen
    raise AssertionError(f"the stream ended after {seen}")


def send_head(site, line, headers):
    """A socket on which only a request's head was sent. Its buffer for the answer is small."""
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    connection.settimeout(60)
    connection.connect(("127.0.0.1", httpx.URL(site.url).port))
    fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    connection.sendall(f"{line} HTTP/1.1\r\nHost: localhost\r\n{fields}\r\n".encode())
    return connection
