"""Open pages, in Chromium behind nginx, while all that can go wrong between them does."""

import re
import signal
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect

from agent_runtime.core.config import Config
from agent_runtime.core.storage import Storage
from agent_runtime.demo.model import Hang, Hold, Run, Say, Tokens
from agent_runtime.execution import links
from agent_runtime.runs import store as runs
from tests.support.browser import chromium, needs_chromium
from tests.support.databases import plain_engine
from tests.support.nginx import NGINX, nginx_before
from tests.support.scripts import hanging, plays
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, needs_chromium, pytest.mark.skipif(not NGINX, reason="needs nginx")]

SITE = {
    "config": {"prices": {"gpt-5.5": {"input": 100.0, "output": 100.0}}},
    "project": {"quorum": 2},
}
LONGEST_PAUSE = 10_000


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def proxy(site, tmp_path_factory):
    with nginx_before(site, tmp_path_factory.mktemp("nginx"), "/team/simdeong") as address:
        yield address


@pytest.fixture
def phone(browser):
    size = {"width": 390, "height": 700}
    with browser.new_context(viewport=size, ignore_https_errors=True, timezone_id="UTC") as context:
        context.clock.install()
        errors = []
        context.on("weberror", lambda found: errors.append(found.error))
        yield context
        assert errors == []


@pytest.fixture
def visit(site, proxy, phone):
    def opened(run=None):
        subject = f"runs/{run['id']}" if run else "projects/payments"
        page = phone.new_page()
        page.goto(site.member.ok("GET", f"/v1/{subject}/link")["url"].replace(site.url, proxy))
        return page

    return opened


def comes_to(page, selector, pattern):
    """Skips the pauses between polls, until the element's text matches."""

    def text():
        return " ".join(page.locator(selector).all_inner_texts())

    def matches():
        if not (found := re.search(pattern, text())):
            page.clock.fast_forward(1000)
        return found

    return eventually(matches)


def is_fresh(page):
    comes_to(page, "#stale", "^$")


def next_answer(page):
    with page.expect_response(lambda response: response.request.resource_type == "fetch") as answer:
        page.clock.fast_forward(LONGEST_PAUSE)
    answer.value.finished()
    return answer.value


def saved_usage(site, run):
    with plain_engine(site.database_url).connect() as conn:
        return runs.get(conn, run["id"]).report.usage


def set_hidden(page, hidden):
    """Chromium shows every page that Playwright drives."""
    change = """value => {
        Object.defineProperty(document, "hidden", { value, configurable: true });
        document.dispatchEvent(new Event("visibilitychange", { bubbles: true }));
    }"""
    page.evaluate(change, hidden)


@contextmanager
def frozen(site):
    """Connections are accepted, and then nothing comes."""
    site.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        site.process.send_signal(signal.SIGCONT)


def test_a_page_follows_its_run_through_a_crash_and_a_restart(site, visit):
    go_on = threading.Event()
    steps = Tokens(900, 100), Run("echo one"), Hold(go_on), Run("echo two"), Hang()
    run = site.member.start(plays(site, "crash me", *steps))
    page = visit(run)
    comes_to(page, "[role=log] .output", "one")
    go_on.set()
    comes_to(page, ".facts", r"2,000\s+Cost\s+\$0.20$")
    worked = comes_to(page, ".facts", r"\d+ s")[0]
    comes_to(page, ".facts", rf"\s(?!{worked})\d+ s")
    # The page is ahead of the database, and a crash keeps only what is saved.
    eventually(lambda: saved_usage(site, run).input_tokens == 1800)

    site.kill()
    comes_to(page, "#stale", r"Out of date since .*\d\d:\d\d:\d\d\. Trying again")
    assert next_answer(page).status == 502
    expect(page.locator("#live")).to_be_hidden()

    site.start()
    comes_to(page, "#top .meta", "Crashed")
    is_fresh(page)
    expect(page.locator("[role=log] .command")).to_have_count(2)
    expect(page.locator("#top")).to_contain_text(
        re.compile(r"2,000\+\s*Cost\$0.20\+.*cut short", re.S)
    )

    # A finished run goes on changing.
    plays(site, "crash me", Say("Nothing to do."))
    site.member.result(site.member.ok("POST", f"/v1/runs/{run['id']}/resume"))
    comes_to(page, "#relatives", r"Continued in\s+crash me\s+Done")
    page.locator("#relatives a").click()
    expect(page.locator("#relatives")).to_contain_text(
        re.compile(r"Continues\s+crash me\s+Crashed")
    )


def test_votes_come_in_without_the_diff_and_the_reader_keeps_their_place(site, visit, phone):
    write = "for n in 1 2 3; do seq -f 'LINE_%g = 1' 150 > part$n.py; done; seq 40"
    run = site.member.start(plays(site, "three files", Run(write), Say("Written.")))
    card = site.member.pending(run)
    page = visit(run)
    expect(page.locator(".asked")).to_contain_text("2 more from lead, admin")
    closed, opened = page.locator("#diff details[open]").first, page.locator(".output details")
    closed = closed.element_handle()
    closed.query_selector("summary").click()
    opened.locator("summary").click()
    line = page.locator("#diff").get_by_text("LINE_75", exact=False).last
    line.scroll_into_view_if_needed()
    place = line.bounding_box()["y"]

    def is_as_left():
        assert not closed.evaluate("fold => fold.open || !fold.isConnected")
        assert opened.evaluate("fold => fold.open")
        assert line.bounding_box()["y"] == pytest.approx(place, abs=1)

    eventually(lambda: next_answer(page).status == 204)
    sent = []
    page.on("requestfinished", lambda request: sent.append(request))
    site.lead.decide(card).raise_for_status()
    comes_to(page, ".asked", r"Approved so far\s+lead(.|\n)*1 more from")
    bodies = [each.response().text() for each in sent if each.response().status == 200]
    assert bodies
    assert not [body for body in bodies if "LINE_" in body or "<style" in body]
    expect(page.locator("#lines")).to_contain_text("+450")
    is_as_left()

    site.stop()
    comes_to(page, "#stale", "Out of date")
    site.start()
    is_fresh(page)
    is_as_left()

    phone.set_offline(True)
    comes_to(page, "#stale", "Out of date")
    site.admin.land(run)
    phone.set_offline(False)
    comes_to(page, "#top .meta", "Landed")
    is_fresh(page)
    expect(page.locator(".asked")).to_have_count(0)
    is_as_left()


def test_a_page_that_hears_nothing_says_since_when(site, visit):
    # A run that waits for a scope approval starts no engine.
    run = site.member.start("wait for me", extra_paths=["README.md"])
    card, page = site.member.pending(run), visit(run)
    page.clock.set_system_time("2030-01-02T03:04:00Z")
    eventually(lambda: next_answer(page).status == 204)
    is_fresh(page)

    with frozen(site):
        # A phone sleeps for an hour, and wakes on a network that swallows its requests.
        with page.expect_request(page.url):
            page.clock.fast_forward("01:00:00")
        expect(page.locator("#stale")).to_contain_text("Out of date since Jan 2, 03:0")
        with page.expect_event("requestfailed"):
            page.clock.fast_forward(20_000)
    is_fresh(page)

    page.route(page.url, lambda route: route.fulfill(body="<main>Welcome to the hotel</main>"))
    comes_to(page, "#stale", "Trying again")
    expect(page.locator("main")).to_contain_text("README.md")
    page.unroute(page.url)
    site.lead.decide(card, "deny").raise_for_status()
    comes_to(page, "#top .meta", "Denied")

    signer = SimpleNamespace(config=Config(), storage=Storage(site.data))
    expired = links.link(signer, "run", run["id"], expires=int(time.time())).rpartition("/")[2]
    page.evaluate("token => history.replaceState(null, '', token)", expired)
    comes_to(page, "#stale", r"Out of date since .* This link has expired\. .* new one")


def test_more_windows_than_a_browser_has_connections_all_follow(site, visit):
    run = hanging(site, "watched by many")
    pages = [*(visit(run) for _ in range(8)), visit()]
    assert {page.evaluate("document.visibilityState") for page in pages} == {"visible"}

    # A tab in the background asks nothing, and knows that it is behind.
    behind = pages.pop(0)
    set_hidden(behind, True)
    comes_to(behind, "#stale", "Out of date")

    site.member.ok("POST", f"/v1/runs/{run['id']}/cancel")

    for page in pages:
        comes_to(page, "main", "Stopped")
    expect(behind.locator("#top")).to_contain_text("Working")
    set_hidden(behind, False)
    expect(behind.locator("#top")).to_contain_text("Stopped")


def test_a_page_from_before_an_upgrade_loads_the_new_one(site, visit):
    page = visit(site.member.start("from before", extra_paths=["README.md"]))
    page.get_by_role("link", name="Timeline").click()
    with page.expect_event("load"):
        page.evaluate("document.querySelector('main').dataset.build = 'earlier'")
        page.clock.fast_forward(LONGEST_PAUSE)

    # This is what the script of the releases that held a stream does.
    with page.expect_event("load"):
        page.evaluate("""() => {
            const log = document.querySelector(".entries");
            new EventSource(location.pathname + "/live").addEventListener("entries", ({ data }) =>
                log.insertAdjacentHTML("beforeend", JSON.parse(data)));
        }""")
    expect(page.locator(".asked")).to_contain_text("README.md")


def test_other_clients_reach_the_api_through_the_proxy(site, tmp_path):
    headers = {"Authorization": f"Bearer {site.member.token}"}
    with (
        nginx_before(site, tmp_path) as address,
        httpx.Client(base_url=address, headers=headers, verify=False, trust_env=False) as client,
        client.stream("GET", "/v1/events", timeout=60) as events,
    ):
        run = site.member.start("heard at once", extra_paths=["README.md"])
        assert next(line for line in events.iter_lines() if run["id"] in line).startswith("data:")
        waited = client.get(f"/v1/runs/{run['id']}", params={"wait": 60}, timeout=90)
        assert waited.json()["state"] == "awaiting_approval"

        # By itself, nginx refuses a body over 1 MiB.
        upload = {"params": {"name": "big.log"}, "content": b"a line\n" * 300_000, "timeout": 60}
        assert client.post("/v1/attachments", **upload).status_code == 201
