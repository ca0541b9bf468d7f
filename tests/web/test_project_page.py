"""A project's page, over 106 runs of which seven wait for people."""

import asyncio
import html
import re
import unicodedata
from datetime import datetime
from types import SimpleNamespace

import httpx
import pytest

from agent_runtime.changes import queue
from agent_runtime.conversations.store import Place
from agent_runtime.core import migrate
from agent_runtime.core.config import load_config
from agent_runtime.execution import links
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.catalog import FEATURES
from agent_runtime.features.search import index
from agent_runtime.runs import approvals, questions
from agent_runtime.runs.approval_details import (
    CommandDetails,
    HostDetails,
    LandDetails,
    PlanDetails,
    ScopeDetails,
)
from tests.conftest import database_on
from tests.support.browser import chromium, needs_chromium
from tests.support.nginx import NGINX, nginx_before
from tests.support.run_rows import ADA, MINA, add_run, joint
from tests.support.runtime import CHANNEL, installed

COMMIT = "c0ffee4200112233445566778899aabbccddeeff"
SECRET = "zq7vault9981"
"""It is stored before the config has the pattern that masks it."""
PLACE = Place(guild_id="11", channel_id=CHANNEL, thread_id="55")
CHANGE = {"summary": "", "files": (), "worker": None, "land": "merge", "branch": "main", "base": ""}
ASKED = {
    2: LandDetails(title="Round the fee", **CHANGE),
    9: PlanDetails(title="Split the ledger", steps=("Split",), paths=(), worker=None),
    17: ScopeDetails(paths=("README.md",), reason="Docs", worker=None),
    40: CommandDetails(command="git push --force", cwd="", rule="force-push", reason="Forced"),
    71: HostDetails(hosts=("rates.example",), reason="Rates", worker=None),
    5: questions.Item(text="어느 통화로 할까요?"),
    104: questions.Item(text="Which worker?", options=("kms-api",)),
}
SPECIAL = {
    3: ("결제수수료를 반올림해 줘", "succeeded", {"commit": COMMIT}),
    4: ('set 100% of fee_table, as O\'Brien "said" <b>', "failed", {}),
    6: (f"rotate {SECRET}", "failed", {}),
    7: (f"store {SECRET}", None, {}),
    8: ("both sides", "denied", {"memo": joint("wallet-api", "kms-api")}),
    30: ("second to land", None, {}),
    60: ("first to land", None, {}),
    90: ("환불 수수료 정리", None, {}),
}


def fill(conn, config):
    made = {}
    for n in range(106):
        usual = f"task {n}", None if n in ASKED else "succeeded", {"place": PLACE}
        prompt, outcome, fields = SPECIAL.get(n, usual)
        made[n] = run = add_run(conn, prompt, outcome, requester=MINA if n % 2 else ADA, **fields)
        if isinstance(asked := ASKED.get(n), questions.Item):
            questions.ask(conn, run, "worker" if asked.options else "agent", [asked])
        elif asked:
            names = {"project": "payments", "requester": run.requester, "run": run}
            approvals.request(conn, config, asked, **names, seconds=10**5 - n)
    queue.join(conn, made[60])
    queue.join(conn, made[30])
    add_run(conn, "", "succeeded", kind="handoff", summary="수수료 handed-on summary")
    made["other"] = add_run(conn, "수수료 elsewhere", "succeeded", project="payroll")
    return made


async def prepare(site):
    runtime = Runtime(load_config(site.config_path), FEATURES)
    await runtime.db.connected(migrate.upgrade)
    made = await runtime.db.transact(fill, runtime.config)
    await index.catch_up(runtime.db)
    await runtime.db.close()
    return runtime, made


@pytest.fixture(scope="module")
def board(backend, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with (
        database_on(backend, folder) as url,
        installed(
            folder, started=False, config={"database_url": url}, project={"quorum": 2}
        ) as site,
        httpx.Client(trust_env=False, verify=False) as visitor,
    ):
        signer, made = asyncio.run(prepare(site))
        site.configure({"secret_patterns": ["zq7vault[0-9]+"]})
        site.start()
        link = site.member.ok("GET", "/v1/projects/payments/link")
        outside = {"project": "payments", "title": "Deploy 1.4.2", "expires_in": 10**6}
        external = site.admin.ok("POST", "/v1/approvals", outside)
        site.lead.decide(external).raise_for_status()

        def get(address="", **query):
            response = visitor.get(httpx.URL(link["url"] + address).copy_merge_params(query))
            assert response.status_code == 200
            return response.text

        yield SimpleNamespace(**locals())


def section(page, name):
    return re.search(rf'(?s)<section id="{name}".*?</section>', page)[0]


def listed(board, text):
    """The numbers of the runs that the text links to, in order."""
    numbers = {run.id: n for n, run in board.made.items()}
    tokens = re.findall(r'href="\.\./run/([^"]+)', text)
    return [numbers[links.verify(board.signer, "run", each)[0][0]] for each in tokens]


def all_pages(board, **query):
    found = listed(board, page := board.get(**query))
    while older := re.search(r'rel="next" href="([^"]+)', page):
        found += listed(board, page := board.get(html.unescape(older[1])))
    return found


@pytest.mark.both_databases
def test_all_that_waits_leads_the_first_page(board):
    page = board.get()

    # By deadline: the agent's question, the approvals, and the choice of a worker, which has none.
    assert listed(board, page)[:7] == listed(board, section(page, "waiting"))
    assert listed(board, page)[:7] == [5, 71, 40, 17, 9, 2, 104]
    assert listed(board, section(page, "landing")) == [60, 30]
    assert listed(board, section(page, "at_work")) == [7, 90]
    assert listed(board, section(page, "history"))[:2] == [105, 103]
    assert sorted(all_pages(board)) == list(range(106))
    assert "not in this list: 8" in board.get(cursor=50)


def test_each_says_what_is_asked_of_whom_and_until_when(board):
    rows = re.findall(r"(?s)<li .*?</li>", section(board.get(), "waiting"))
    question, host, command, scope, plan, land, external, worker = rows
    expected = [
        (question, "어느 통화로 할까요?", "member, lead, admin", "<time"),
        (host, "rates.example"),
        (command, "git push --force", "force-push"),
        (scope, "README.md"),
        (plan, "Split the ledger", "Anyone from member"),
        (land, "Round the fee", "<code>main</code>", "2 people from lead, admin", "Nobody"),
        (worker, "Which worker should do this?"),
    ]

    for row, *parts in expected:
        assert [part for part in parts if part not in row] == []
        assert 'href="https://discord.com/channels/11/55"' in row
    assert re.search(r"(?s)Deploy 1\.4\.2.*Approved so far</dt><dd>\s*lead\s*</dd>", external)
    assert board.external["expires_at"][:19] in external


def test_its_links_expire_with_its_own_and_need_the_project(board):
    token = re.search(r'"\.\./run/([^"]+)', board.get())[1]
    expires = datetime.fromisoformat(board.link["expires_at"]).timestamp()

    assert links.verify(board.signer, "run", token)[1] == expires
    assert board.site.outsider.get("/v1/projects/payments/link").status_code == 404


@pytest.mark.both_databases
def test_filters_combine_and_survive_paging_as_in_the_api(board):
    odd = [n for n in range(105, 0, -2) if n not in (*ASKED, 7)]

    assert all_pages(board, person=MINA.id, state="succeeded", worker="wallet-api") == odd
    assert all_pages(board, person=MINA.id, state="succeeded", q="task") == [*odd[:-2], 1]
    assert all_pages(board, state="landed") == [3]
    assert all_pages(board, state="failed") == [6, 4]
    assert all_pages(board, worker="kms-api") == [8]
    assert all_pages(board, person="token:admin") == []
    assert "Deploy 1.4.2" in board.get(person="token:admin", state="awaiting_approval")
    assert "not in this list: 8" in board.get(state="landed")
    for query, n in (
        ({"worker": "kms-api"}, 8),
        ({"outcome": "landed", "requester": MINA.id}, 3),
    ):
        (run,) = board.site.member.items("/v1/runs", **query)
        assert run["id"] == board.made[n].id


@pytest.mark.both_databases
def test_search_finds_unfinished_and_finished_runs_of_this_project(board):
    made = board.made
    for typed, expected in {
        "수수료가": [90, 3],
        unicodedata.normalize("NFD", "반올림"): [3],
        "통화": [5],
        "round FEE": [2],
        COMMIT[:7].upper(): [3],
        made[50].id: [50],
        made[90].id[:14]: [90],
        made["other"].id: [],
        "handed-on": [],
        "%": [4],
        "fee_table": [4],
        "fee%table": [],
        'o\'brien "said" <b>': [4],
        "both\x00sides": [8],
    }.items():
        page = board.get(q=typed)
        assert listed(board, page) == expected, typed
        assert '<b>"' not in page


@pytest.mark.both_databases
def test_odd_input_is_explained(board):
    assert "too long" in board.get(q="가" * 2000)
    assert "too long" in board.get(q=" ".join("abcdefghijklm"))
    assert "no such state" in board.get(state="landed'--")
    assert "Nothing matches" in board.get(worker="%\x00", person="x" * 5000)
    assert listed(board, board.get(q=" ", cursor="-1")) == listed(board, board.get())


def test_a_search_confirms_no_guess_at_a_secret(board):
    right, wrong = board.get(q=SECRET), board.get(q="zq7vaulx9981")

    assert right == wrong.replace("zq7vaulx9981", SECRET)
    assert listed(board, board.get(q=SECRET[:-2])) == []
    assert board.site.member.items("/v1/search", q=SECRET) == []
    assert listed(board, found := board.get(q="rotate")) == [6]
    assert SECRET not in found + board.get()


def test_an_open_page_gets_news_and_keeps_its_form(board):
    def poll(seen):
        return board.visitor.get(board.link["url"], headers={"Simdeong-Seen": seen})

    seen = re.search(r'data-seen="([^"]+)', poll("").text)[1]
    assert poll(seen).status_code == 204
    card = board.site.admin.ok("POST", "/v1/approvals", {"project": "payments", "title": "News"})
    changed = poll(seen).text
    board.site.lead.decide(card, "deny").raise_for_status()

    assert "News" in section(changed, "waiting")
    assert "<select" not in changed


@pytest.mark.slow
@needs_chromium
@pytest.mark.skipif(not NGINX, reason="needs nginx")
def test_the_form_works_without_script_under_a_proxys_prefix(board, tmp_path):
    with nginx_before(board.site, tmp_path, "/team/simdeong") as proxy, chromium() as browser:
        phone = {"viewport": {"width": 375, "height": 700}, "ignore_https_errors": True}
        page = browser.new_page(java_script_enabled=False, **phone)
        page.goto(address := board.link["url"].replace(board.site.url, proxy))
        page.get_by_label("Asked by").select_option(label=MINA.name)
        page.get_by_label("State").select_option(label="Done or landed")
        page.get_by_role("searchbox").fill("task")
        page.get_by_role("button", name="Search").click()
        page.get_by_role("link", name="Older").click()
        page.wait_for_url("**cursor=*")

        assert page.url.startswith(f"{address}?q=task&state=succeeded&person=discord%3A7&")
        assert page.get_by_label("Asked by").input_value() == MINA.id
        page.locator("#history li a").last.click()
        assert page.locator("h1").inner_text() == "task 1"
