"""A conversation in a terminal. Like the Discord bot, it only renders what the API says."""

import sys
import unicodedata
from collections.abc import Callable
from textwrap import indent
from typing import Any

import httpx
from rich.console import Console, Group, RenderableType
from rich.panel import Panel
from rich.prompt import Prompt
from rich.syntax import Syntax
from rich.text import Text

from agent_runtime.core.errors import SimdeongError, Unavailable

Json = dict[str, Any]
Decide = Callable[[Json], Json | None]
"""From an approval to the body of a decision, or None to leave it pending."""

_PATCH_LINES, _FAILED_TESTS = 200, 5
# A run that waits for one of these approvals continues by itself if nobody answers.
_MID_TURN = ("command", "host")
_HOST_RISK = "Its commands, checks and setup could send them anything that it can read."
_COLOURS = {"succeeded": "green", "superseded": "white", "cancelled": "white", "denied": "yellow"}


class Terminal:
    def __init__(self, http: httpx.Client, console: Console, decide: Decide | None = None) -> None:
        self.http, self.console = http, console
        self._decide = decide or self._ask_for_decision
        self._shown: set[object] = set()

    def call(self, method: str, path: str, body: Json | None = None, **params: Any) -> Any:
        try:
            response = self.http.request(method, path, json=body, params=params)
        except httpx.TransportError as error:
            raise Unavailable(
                f"No runtime answers at {self.http.base_url} ({error}). "
                "Start one with `simdeong up` or `simdeong runtime`."
            ) from None
        is_json = "json" in response.headers.get("content-type", "")
        if response.is_error:
            raise SimdeongError(response.json()["detail"] if is_json else response.reason_phrase)
        return response.json() if is_json else response.text

    def send(self, **request: Any) -> Json:
        """Starts a run, and follows its conversation until nothing more happens by itself."""
        run = self.call("POST", "/v1/runs", {k: v for k, v in request.items() if v is not None})
        home = request.get("conversation_id") or run["conversation_id"]
        try:
            self._follow(run, home)
        except KeyboardInterrupt:
            for each in self._since(run, home):
                if each["state"] in ("queued", "running"):
                    self._show(self.call("POST", f"/v1/runs/{each['id']}/cancel"))
        done: Json = self.call("GET", f"/v1/runs/{run['id']}")
        return done

    def _follow(self, first: Json, home: str) -> None:
        params = {"project": first["project"]}
        try:
            with self.http.stream("GET", "/v1/events", params=params, timeout=None) as events:
                for line in events.iter_lines():
                    if not line and not self._catch_up(first, home):
                        return
        except httpx.TransportError:
            pass
        raise Unavailable(f"The runtime went away. Once it is back, see {first['id']}.")

    def _since(self, first: Json, home: str) -> list[Json]:
        runs = self.call("GET", "/v1/runs", conversation_id=home)["items"][::-1]
        ids = [run["id"] for run in runs]
        return list(runs[ids.index(first["id"]) if first["id"] in ids else 0 :])

    def _catch_up(self, first: Json, home: str) -> bool:
        """Shows what is new. Returns False once every run has ended or waits for someone else."""
        moving = [self._show(run) for run in self._since(first, home)]
        return any(moving)

    def _show(self, run: Json) -> bool:
        for line in run["progress"]:
            if line[:2] in ("$ ", "✎ ", "⚙ ") and self._is_new(run["id"], line):
                self.console.print(Text(f"  {plain(line)}", "dim"))
        match run["state"]:
            case "finished":
                if self._is_new(run["id"]):
                    self.console.print(_result_panel(run))
                return False
            case "awaiting_approval":
                asked = self._pending("approvals", run)
                moving = [self._put(each) or each["kind"] in _MID_TURN for each in asked]
                return not asked or any(moving)
            case "awaiting_input":
                for question in self._pending("questions", run):
                    self._answer(question)
        return True

    def _pending(self, what: str, run: Json) -> list[Json]:
        return list(self.call("GET", f"/v1/{what}", run_id=run["id"], state="pending")["items"])

    def _put(self, approval: Json) -> bool:
        """Shows an approval once. True if a decision was made here."""
        if not self._is_new(approval["id"]):
            return False
        land = approval["kind"] == "land"
        patch = self.call("GET", f"/v1/runs/{approval['run_id']}/diff") if land else ""
        self.console.print(_approval_panel(approval, patch))
        if decision := self._decide(approval):
            try:
                path = f"/v1/approvals/{approval['id']}/decision"
                if self.call("POST", path, decision)["state"] != "pending":
                    return True
            except SimdeongError as refusal:
                self.console.print(Text(str(refusal), "red"))
        self.console.print(f"{approval['id']} waits for an approver, in Discord or by the API.")
        return False

    def _ask_for_decision(self, approval: Json) -> Json | None:
        if not sys.stdin.isatty():
            return None
        choice = Prompt.ask("Approve?", console=self.console, choices=["y", "n", "later"])
        if choice == "n":
            reason = Prompt.ask("Reason (optional)", console=self.console)
            return {"decision": "deny", "reason": reason}
        return {"decision": "approve"} if choice == "y" else None

    def _answer(self, question: Json) -> None:
        if not self._is_new(question["id"]):
            return
        answers = []
        for item in question["items"]:
            options = f" ({' / '.join(item['options'])})" if item["options"] else ""
            self.console.print(Text(plain(item["text"] + options), "bold"))
            typed = Prompt.ask("Answer", console=self.console) if sys.stdin.isatty() else ""
            answers.append(typed or "No answer. Use your judgement.")
        self.call("POST", f"/v1/questions/{question['id']}/answer", {"answers": answers})

    def _is_new(self, *what: str) -> bool:
        new = what not in self._shown
        self._shown.add(what)
        return new


def plain(text: str) -> str:
    """Escapes control characters, so that an agent's text cannot send codes to the terminal."""
    return "".join(
        f"\\u{ord(letter):04x}"
        if letter not in "\n\t\u200d" and unicodedata.category(letter) in ("Cc", "Cf")
        else letter
        for letter in text
    )


def _approval_panel(approval: Json, patch: str) -> Panel:
    details, parts = approval["details"], list[RenderableType]()
    if approval["kind"] == "land":
        title = f"Land this change by {details['worker']}?"
        files = (f"{f['path']}  +{f['added']} -{f['removed']}" for f in details["files"])
        lines = [details["summary"], "", *files, *_evidence(details)]
        shown = plain(patch).splitlines()
        if shown[_PATCH_LINES:]:
            shown[_PATCH_LINES:] = [f"… cut. All of it: GET /v1/runs/{approval['run_id']}/diff"]
        parts = ["", Syntax("\n".join(shown), "diff", theme="ansi_dark", word_wrap=True)]
    elif approval["kind"] == "command":
        title = "Run this command?"
        lines = [details["command"], "", f"in {details['cwd']}", details["reason"]]
    elif approval["kind"] == "host":
        title = "Allow connections to these hosts for this run?"
        lines = [*details["hosts"], "", _HOST_RISK, "", details["reason"]]
    else:
        title, lines = "Allow these paths for this run?", [*details["paths"], "", details["reason"]]
    body = Group(Text(plain("\n".join(lines))), *parts)
    return Panel(body, title=Text(title), title_align="left", border_style="blue")


def _result_panel(run: Json) -> Panel:
    result = run["result"]
    lines = [result["summary"]]
    if result["commit"]:
        lines += ["", f"Landed {result['commit'][:12]} on {result['branch']}", result["url"] or ""]
    else:
        lines += _evidence(result)
    lines += [f"GET /v1/runs/{run['id']}/artifacts/{each['path']}" for each in result["artifacts"]]
    lines += [
        f"Offered to {offer['worker']}: POST /v1/offers/{offer['id']}/accept"
        for offer in result["offers"]
    ]
    title = Text(" · ".join(filter(None, (run["worker"], result["outcome"]))))
    colour = _COLOURS.get(result["outcome"], "red")
    body = Text(plain("\n".join(lines).strip()))
    return Panel(body, title=title, title_align="left", border_style=colour)


def _evidence(found: Json) -> list[str]:
    checks = [line for check in found["checks"] for line in _check(check)]
    findings = [f"{f['severity']}: {f['file'] or ''} {f['message']}" for f in found["findings"]]
    return checks + findings + [f"Verdict: {found['verdict']}"] * bool(found["verdict"])


def _check(check: Json) -> list[str]:
    heading = f"Check {check['status'].replace('_', ' ')}: {check['command']}"
    shown, told = check.get("failures", [])[:_FAILED_TESTS], [check.get("cause", "")]
    for test in shown:
        age = "New failure" if test["new"] else "Old failure"
        told += [f"{age}: {test['name']}", indent(test["message"], "  ")]
    if tests := check.get("tests"):
        counts = (
            f"{tests[each]:,} {each}" for each in ("failed", "passed", "skipped") if tests[each]
        )
        heading += f" ({', '.join(counts)})"
        if more := tests["failed"] - len(shown):
            told.append(f"… and {more:,} more")
    return [heading, *(indent(text, "  ") for text in told if text)]
