"""Bad and excessive requests get a problem, quickly."""

import json
import threading

import pytest

from agent_runtime.api.throttle import Throttle
from agent_runtime.core.config import Limits
from agent_runtime.core.errors import TooMany
from agent_runtime.demo.model import Hold, Say
from tests.support.api import ask, refused, send_head
from tests.support.runtime import MEMBER_ROLE, installed
from tests.support.waiting import eventually

MIB = 2**20
JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """On SQLite alone: these requests end before they reach a table."""
    limits = {"requests_per_minute": 60, "queue_length": 1, "open_waits": 2}
    with installed(tmp_path_factory.mktemp("site"), config={"limits": limits}) as running:
        yield running


@pytest.fixture
def caller(site, request):
    return site.caller(request.node.name[-60:].strip(), "member")


def asking(title):
    return b'{"project": "payments", "title": %s}' % title


BAD_JSON = {
    "cut short": (b'{"project": ', "EOF"),
    "lone surrogate": (asking(rb'"\ud800"'), "lone surrogate"),
    "surrogate in a key": (rb'{"\udc00": 1}', "lone surrogate"),
    "NaN": (asking(b'"x", "expires_in": NaN'), "NaN"),
    "overflow": (asking(b'"x", "expires_in": 1e999'), "expires_in: the number is too large"),
    "endless integer": (asking(b"9" * 5000), "out of range"),
    "CP949": (asking('"배포"'.encode("cp949")), "UTF-8"),
    "UTF-16": (asking(b'"x"').decode().encode("utf-16"), "UTF-8"),
    "NUL": (asking(rb'"a\u0000b"'), "title: it holds a NUL"),
    "33 levels": (asking(b"[" * 32 + b"]" * 32), "deeper than 32"),
    "100,000 levels": (b"[" * 100_000, "deeper than 32"),
}


@pytest.mark.parametrize("name", BAD_JSON)
def test_json_that_could_not_be_stored_is_refused_with_its_cause(caller, name):
    body, cause = BAD_JSON[name]
    response = caller.post("/v1/approvals", content=body, headers=JSON)

    assert cause in refused(response, 422, "bad_json")


def test_32_levels_reach_the_route(caller):
    response = caller.post("/v1/approvals", content=asking(b"[" * 31 + b"]" * 31), headers=JSON)

    assert refused(response, 422, "invalid").startswith("title: ")


def test_what_only_looks_odd_is_kept(caller):
    title = "배포 🙏 \\u0000 NaN " + "[" * 100
    body = b"\xef\xbb\xbf" + asking(json.dumps(title).encode())
    response = caller.post("/v1/approvals", content=iter([body[:9], body[9:]]), headers=JSON)

    assert response.json()["details"]["title"] == title


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_may_be_one_mebibyte(caller, chunked):
    def post(size):
        body = asking(b'"x"').ljust(size)
        return caller.post("/v1/approvals", content=iter([body]) if chunked else body, headers=JSON)

    assert post(MIB).status_code == 201
    assert "1 MiB" in refused(post(MIB + 1), 413, "too_large")


def test_a_flood_of_values_is_refused_before_each_is_validated(caller):
    refused(caller.post("/v1/runs", json={"paths": [0] * 20_000}), 413)


def test_files_and_evidence_have_larger_limits(caller):
    upload = caller.post("/v1/attachments?name=big.log", content=b"line\n" * (MIB // 4))

    assert upload.status_code == 201
    for size, too_large in ((2 * MIB, False), (10 * MIB + 1, True)):
        response = caller.post("/v1/investigations", content=b"{}".ljust(size), headers=JSON)
        assert (response.status_code == 413) == too_large


def test_the_answer_does_not_wait_for_a_body_that_is_refused_anyway(site, caller):
    head = {**JSON, "Content-Length": 10**12}
    with send_head(site, "POST /v1/runs", head) as anonymous:
        assert anonymous.recv(12) == b"HTTP/1.1 401"
    head["Authorization"] = f"Bearer {caller.token}"
    with send_head(site, "POST /v1/runs", head) as known:
        assert known.recv(12) == b"HTTP/1.1 413"


def test_other_mistakes_are_problems_too(caller):
    assert "Content-Type" in refused(caller.post("/v1/runs", data={"prompt": "x"}), 422)
    assert "promt" in refused(caller.post("/v1/runs", json={"promt": "x"}), 422)
    assert "NUL" in refused(caller.get("/v1/runs?worker=%00"), 422)
    refused(caller.get("/v1/runs/%00%ff"), 404)
    refused(caller.get("/v1/runs/"), 404)
    refused(caller.put("/v1/runs"), 405)


def exhaust(client):
    answers = (client.get("/v1/projects") for _ in range(300))
    return next((each for each in answers if each.status_code != 200), None)


def test_each_caller_has_a_rate_of_their_own(site, caller):
    response = exhaust(caller)

    assert "60 requests a minute" in refused(response, 429, "rate_limited")
    assert response.headers["Retry-After"] == "1"
    assert site.lead.get("/v1/projects").status_code == 200


def test_people_behind_the_bot_count_singly_and_the_bot_not_at_all(site):
    refused(exhaust(site.person("41", MEMBER_ROLE)), 429)

    assert site.person("42", MEMBER_ROLE).get("/v1/projects").status_code == 200
    assert exhaust(site.bot) is None


def test_the_allowance_is_back_after_retry_after_and_never_piles_up():
    now = 0
    throttle = Throttle(lambda: Limits(requests_per_minute=2), lambda: now)
    for now, allowed in ((0, 2), (30, 1), (3600, 2)):  # noqa: B007
        for _ in range(allowed):
            throttle.count("someone")
        with pytest.raises(TooMany) as refusal:
            throttle.count("someone")
        assert refusal.value.extra == {"retry_after": 30}


def test_a_full_queue_says_when_to_try_again(site, caller):
    site.model.on("keeps busy", Hold(release := threading.Event()), Say("Done."))
    first = caller.start("keeps busy", kind="chat")
    more = {"conversation_id": first["conversation_id"], "prompt": "and this"}
    second = caller.ok("POST", "/v1/runs", more)
    response = caller.post("/v1/runs", json=more)
    for run in (second, first):
        caller.ok("POST", f"/v1/runs/{run['id']}/cancel")
    release.set()

    refused(response, 429, "queue_full")
    assert int(response.headers["Retry-After"]) > 0


@pytest.mark.parametrize("path", ["/v1/events", "/v1/approvals/{id}?wait=300"])
def test_open_waits_are_limited_and_hanging_up_frees_one(site, caller, path):
    approval = ask(caller)
    line, head = f"GET {path.format(**approval)}", {"Authorization": f"Bearer {caller.token}"}

    def code(client):
        return client.get(f"/v1/approvals/{approval['id']}?wait=0").json().get("code")

    with send_head(site, line, head), send_head(site, line, head):
        for _ in range(3):  # Round trips, so that both are in before this caller asks again.
            assert code(site.admin) is None
        eventually(lambda: code(caller) == "too_many_waits")
    eventually(lambda: code(caller) is None)
