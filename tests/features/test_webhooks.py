"""Webhooks, received on loopback and verified by the Standard Webhooks library."""

import json
import threading

import pytest
from pydantic import ValidationError
from standardwebhooks import Webhook as Verifier
from standardwebhooks import WebhookVerificationError

from agent_runtime.core.config.webhooks import Webhook
from tests.conftest import database_on
from tests.support.api import TWO_PROJECTS, ask, park
from tests.support.runtime import installed
from tests.support.waiting import eventually
from tests.support.webhooks import SECRET, Receiver

pytestmark = pytest.mark.both_databases


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.over.set()
        server.shutdown()


@pytest.fixture(scope="module")
def site(backend, tmp_path_factory, receiver):
    filters = {
        "all": {},
        "slow": {"timeout_seconds": 60},
        "impatient": {"events": ["approval.denied"], "timeout_seconds": 0.5},
        "denials": {"events": ["approval.denied"]},
        "unsigned": {"secret_env": "UNSET"},
        "l" * 64: {"projects": ["ledger"]},
    }
    hooks = {
        name: {"url": f"{receiver.url}/{name}", "secret_env": "HOOK_SECRET", **only}
        for name, only in filters.items()
    }
    env = {"HOOK_SECRET": SECRET, "HTTP_PROXY": receiver.url, "ALL_PROXY": receiver.url}
    folder = tmp_path_factory.mktemp("site")
    with database_on(backend, folder) as url:
        config = {**TWO_PROJECTS, "webhooks": hooks, "database_url": url}
        with installed(folder, config=config, env=env) as running:
            yield running


@pytest.fixture(autouse=True)
def one_endpoint_always_hangs(receiver):
    receiver.answers = {"/slow": None}
    receiver.got.clear()


def deny(site):
    return site.lead.decide(ask(site.member), "deny").raise_for_status().json()


def test_events_arrive_signed_and_in_order_while_another_endpoint_hangs(site, receiver):
    run = park(site)
    site.member.ok("POST", f"/v1/runs/{run['id']}/cancel")
    got = receiver.about("/all", run, times=4)
    events = [Verifier(SECRET).verify(body, headers) for headers, body in got]

    types = ["run.created", "question.asked", "question.closed", "run.finished"]
    assert [event["type"] for event in events] == types
    assert (events[-1]["run_id"], events[-1]["data"]["outcome"]) == (run["id"], "cancelled")
    assert len({headers["webhook-id"] for headers, _ in got}) == 4
    headers, body = got[-1]
    with pytest.raises(WebhookVerificationError):
        Verifier(SECRET).verify(body.replace(b"cancelled", b"succeeded"), headers)
    # A proxy would have been asked for a whole URL, not for a path.
    assert all(path.startswith("/") for path in receiver.got)


def test_filters_pick_types_and_projects(site, receiver):
    denied, elsewhere = deny(site), ask(site.outsider, project="ledger")
    receiver.about("/denials", denied)
    receiver.about("/" + "l" * 64, elsewhere)

    assert {json.loads(body)["type"] for _, body in receiver.got["/denials"]} == {"approval.denied"}
    assert {json.loads(body)["project"] for _, body in receiver.got["/" + "l" * 64]} == {"ledger"}


def test_without_its_secret_a_webhook_sends_nothing_and_the_log_says_why(site, receiver):
    receiver.about("/all", ask(site.member))

    assert receiver.got["/unsigned"] == []
    assert "UNSET is not set" in site.log.read_text()


def test_a_redirect_and_a_timeout_are_failures_and_are_tried_again(site, receiver):
    moved = (307, {"Location": f"{receiver.url}/elsewhere"})
    receiver.answers |= {"/denials": moved, "/impatient": None}
    denied = deny(site)

    for path in ("/denials", "/impatient"):
        first, second, *_ = (headers for headers, _ in receiver.about(path, denied, times=2))
        assert first["webhook-id"] == second["webhook-id"]
        assert int(first["webhook-timestamp"]) < int(second["webhook-timestamp"])
    assert receiver.got["/elsewhere"] == []


def test_an_answers_body_is_not_waited_for(site, receiver):
    receiver.answers["/all"] = (200, {"Content-Length": 10**12})
    first, second = ask(site.member), ask(site.member)
    receiver.about("/all", second)

    assert len(receiver.about("/all", first)) == 1
    assert "webhook:all" not in site.log.read_text()


def test_gone_is_final_and_shows_in_the_status(site, receiver):
    receiver.answers["/denials"] = (410, {})
    deny(site)

    def errors():
        stuck = site.member.ok("GET", "/v1/status")["stuck_deliveries"]
        return {(each["destination"], each["error"]) for each in stuck}

    eventually(lambda: ("webhook:denials", "It answered 410.") in errors())


def test_what_is_owed_outlives_a_crash_with_its_id_and_body(site, receiver):
    receiver.answers |= {"/all": None, "/denials": (503, {})}
    denied = deny(site)
    for path in ("/all", "/denials"):
        receiver.about(path, denied)
    site.kill()
    before = {path: len(receiver.about(path, denied)) for path in ("/all", "/denials")}
    receiver.answers.clear()
    site.start()

    for path, count in before.items():
        got = receiver.about(path, denied, times=count + 1)
        (first, body), (again, same) = got[0], got[count]
        assert (again["webhook-id"], same) == (first["webhook-id"], body)
        assert Verifier(SECRET).verify(same, again)["project"] == "payments"


def hook(**fields):
    return Webhook(**{"url": "https://ci.example/hook", "secret_env": "SECRET", **fields})


def test_progress_is_sent_only_when_it_is_named():
    assert hook(events=["run.*"]).wants("run.finished", "payments")
    assert not hook(events=["*", "run.*"]).wants("run.progress", "payments")
    assert hook(events=["run.progress"]).wants("run.progress", "payments")


@pytest.mark.parametrize("fields", [{"url": "ftp://ci.example"}, {"events": ["finished"]}])
def test_a_mistake_in_the_config_is_named(fields):
    with pytest.raises(ValidationError, match=next(iter(fields))):
        hook(**fields)


def test_a_reload_starts_a_new_webhook(site, receiver):
    added = {"url": f"{receiver.url}/added", "secret_env": "HOOK_SECRET"}
    site.configure({"webhooks": {"added": added}})
    site.admin.ok("POST", "/v1/reload")

    assert len(receiver.about("/added", ask(site.member))) == 1
