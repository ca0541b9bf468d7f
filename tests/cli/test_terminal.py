"""What the terminal client shows, against a stand-in for the API."""

import httpx
from rich.console import Console

from agent_runtime.cli.terminal import Terminal

RUN = {"id": "run_1", "conversation_id": "c", "project": "p", "worker": "w", "progress": []}
RUN |= {"kind": "code", "prompt": "", "requester": {"id": "token:a", "name": "a"}}
RUN |= {"created_at": "2030-01-01T00:00:00Z", "paused": False}
ASKED = {"hosts": ["a.example"], "reason": "To add a library.", "worker": "w"}
CHECK = {
    "command": "pytest",
    "exit_code": 1,
    "status": "newly_failing",
    "cause": "Stopped at its limit of 3 seconds.",
    "tests": {"passed": 7, "failed": 3, "skipped": 0, "newly_failed": 1},
    "failures": [{"name": "[b]test_fee", "message": "assert 0 == 2", "new": True}],
}
RESULT = {"outcome": "failed", "summary": "", "commit": None, "verdict": "fail", "checks": [CHECK]}
RESULT |= {"findings": [], "artifacts": [], "offers": []}


def test_it_waits_out_a_request_for_hosts_and_names_a_failed_test():
    states = [{"state": "awaiting_approval"}, {"state": "finished", "result": RESULT}]

    def answer(request):
        match request.method, request.url.path:
            case "GET", "/v1/events":
                return httpx.Response(200, text="\n\n")
            case "GET", "/v1/runs":
                return httpx.Response(200, json={"items": [RUN | states.pop(0)]})
            case "GET", "/v1/approvals":
                approval = RUN | {"id": "apr_1", "kind": "host", "details": ASKED, "quorum": 1}
                approval |= {"run_id": "run_1", "state": "pending", "binding": None}
                approval |= {"expires_at": RUN["created_at"]}
                return httpx.Response(200, json={"items": [approval]})
        return httpx.Response(200, json=RUN)

    console = Console(width=120)
    http = httpx.Client(base_url="http://localhost", transport=httpx.MockTransport(answer))
    with http, console.capture() as shown:
        Terminal(http, console, lambda _: None).send(prompt="Add a library.")

    for part in (
        "Allow connections to these hosts",
        "a.example",
        "anything that it can read",
        "pytest (3 failed, 7 passed)",
        "Stopped at its limit",
        "New failure: [b]test_fee",
        "assert 0 == 2",
        "and 2 more",
    ):
        assert part in shown.get()


def test_it_shows_the_commit_s_words_and_their_effects_before_it_asks():
    details = {"change_id": "chg_1", "title": "Round fees", "description": "Half up.\nFixes #41"}
    details |= {"effects": [{"kind": "issue", "text": "Fixes #41"}], "summary": "Is that all?"}
    details |= {"files": [], "worker": "w", "land": "merge", "branch": "main", "base": "b"}
    approval = RUN | {"id": "apr_1", "kind": "land", "details": details, "quorum": 1}
    approval |= {"run_id": "run_1", "state": "pending", "binding": None}
    approval |= {"expires_at": RUN["created_at"]}
    lists = {"/v1/runs": RUN | {"state": "awaiting_approval"}, "/v1/approvals": approval}

    def answer(request):
        if request.method == "GET" and request.url.path in lists:
            return httpx.Response(200, json={"items": [lists[request.url.path]]})
        if request.url.path.endswith(("/events", "/diff")):
            return httpx.Response(200, text="\n\n")
        return httpx.Response(200, json=RUN)

    console, seen = Console(width=120, record=True), []
    with httpx.Client(base_url="http://localhost", transport=httpx.MockTransport(answer)) as http:
        Terminal(http, console, lambda _: seen.append(console.export_text())).send(prompt="Round.")

    for part in ("> Round fees", "> Half up.", "Acts on issues: Fixes #41", "> Is that all?"):
        assert part in seen[0]
