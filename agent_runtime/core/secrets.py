"""Finds secrets in a change, and masks them in whatever leaves the runtime."""

import asyncio
import bisect
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import quote

from pydantic import BaseModel

from agent_runtime.core.errors import ConfigError
from agent_runtime.core.secret_scanner import SCANNER

MASK = "[masked]"
_SHORTEST = 6
_REMEMBERED = 1000


class Hit(BaseModel, frozen=True):
    line: int
    """Counted from 1."""
    rule: str
    masked: str


_PLACEHOLDER = re.compile(
    r"(?i)example|sample|dummy|fake|placeholder|change.?(me|it)|your|redacted|masked|xxxx|\*\*\*"
    r"|\$\{|\{\{|^[$%<{\[]\(?[a-z_]+\W*$"
)
_NAME_OR_PATH = re.compile(r"[A-Za-z_]+([.:/-]+[A-Za-z_]\w*)+|[A-Z0-9]+(_[A-Z0-9]+)+|[.~]*/.*")
_SUBSTITUTION = re.compile(r"\$\(.*\)|`.*`")
_TEST_VALUE = re.compile(r"(?i)test|mock|wrong|invalid|password|secret|token|abcd|12345")


def _is_value(text: str) -> bool:
    """Not a placeholder, a variable's name, a path or a plain word."""
    return not (
        _PLACEHOLDER.search(text)
        or _NAME_OR_PATH.fullmatch(text)
        or re.fullmatch(r"[^\W\d]+|[\d._]+|\w+://.*", text)
    )


def _is_strong(text: str) -> bool:
    """Whether it looks like a real password, and not one made up for a test or an example."""
    kinds = sum(bool(re.search(kind, text)) for kind in ("[a-z]", "[A-Z]", r"\d", r"[^\w.-]"))
    varied = len(set(text)) >= 8 and (kinds >= 3 or len(re.findall(r"\d+", text)) >= 4)
    return len(text) >= 10 and varied and _is_value(text) and not _TEST_VALUE.search(text)


def _is_real(text: str) -> bool:
    return len(set(text)) >= 10 and not re.search("(?i)example|xxxxx", text)


@dataclass(frozen=True)
class _Rule:
    """Masking is eager, as it costs little. Blocking a change takes more certainty."""

    name: str
    pattern: re.Pattern[str]
    """The `secret` group is masked, or the whole match if there is no such group."""
    hints: tuple[str, ...] = ("",)
    """Every match contains one of these lower-case strings, so most texts skip the regex."""
    masks: Callable[[str], bool] = bool
    blocks: Callable[[str], bool] = bool


# In JSON, a word may follow the last character of an escape.
_BEGAN_A_WORD = r"(?:(?<![A-Za-z0-9].)|(?<=\\[nrt].)|(?<=\\u.{5}))"


def _token(name: str, prefixes: str, rest: str) -> _Rule:
    starts = prefixes.split()
    # The boundary is tested after the first letter, so that the search can skip to that letter.
    pattern = f"(?:{'|'.join(s[0] + _BEGAN_A_WORD + re.escape(s[1:]) for s in starts)}){rest}"
    hints = tuple(start.lower() for start in starts)
    return _Rule(name, re.compile(pattern, re.ASCII), hints, blocks=_is_real)


_PASSWORD_NAME = (
    r"(?i:pass(?:word|wd|phrase)|_pass|_pwd|secret|token|(?:api|access|secret|private)[_-]?key)"
)
_PASSWORD_HINTS = ("pass", "_pwd", "secret", "token", "key")
_KEY_GAP = r"(?:[\s+\"',>]|(?<=\n)-(?!-)|\\[nr\"]){1,40}+"
_KEY_LINE = rf"{_KEY_GAP}(?:[A-Za-z0-9+/=]{{16,}}+|[A-Za-z0-9+/=]++(?={_KEY_GAP}-+END))"

_RULES = (
    _token("simdeong-token", "sd_", r"(?=[\w-]{0,42}[A-Z])[\w-]{43}(?![\w-])"),
    _token("model-api-key", "sk-", r"(?=[\w-]{0,80}[A-Za-z0-9]{16})[\w-]{20,}"),
    _token("github-token", "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", r"[A-Za-z0-9]{20}\w*"),
    _token("gitlab-token", "glpat- glrt- gldt-", r"[\w-]{20,}"),
    _token("aws-access-key", "AKIA ASIA", r"[A-Z0-9]{16}\b"),
    _token("google-key", "AIza GOCSPX- ya29.", r"[\w-]{28,}"),
    _token("slack-token", "xoxb- xoxp- xoxa- xoxs- xapp-", r"\d[\w-]{20,}"),
    _token("stripe-key", "sk_live_ rk_live_ whsec_", r"[A-Za-z0-9+/]{20,}=*"),
    _token("sendgrid-key", "SG.", r"[\w-]{22}\.[\w-]{43}"),
    _token("pypi-token", "pypi-AgE", r"[\w-]{50,}"),
    _token(
        "service-token",
        "npm_ hf_ ntn_ secret_ dop_v1_ shpat_ gsk_ xai- lin_api_ hvs. dckr_pat_",
        r"(?=[A-Za-z]{0,40}\d)[A-Za-z0-9]{27,}",
    ),
    _Rule(
        "discord-token",
        re.compile(rf"[MNO]{_BEGAN_A_WORD}[\w-]{{23,27}}\.[\w-]{{6}}\.[\w-]{{27,}}", re.ASCII),
        blocks=lambda text: _is_real(text) and bool(re.search(r"\d", text)),
    ),
    _Rule(
        "webhook-url",
        re.compile(r"(?:/api/webhooks/\d+|hooks\.slack\.com/services/\w+/\w+)/(?P<secret>[\w-]+)"),
        ("hooks",),
        blocks=_is_strong,
    ),
    _Rule(
        "jwt",
        re.compile(r"(?<![A-Z0-9_-])eyJ[\w-]{8,2000}+\.eyJ[\w-]{8,}+\.[\w-]{16,}"),
        (".eyj",),
        blocks=lambda _: False,  # The scanner knows the samples that documents quote.
    ),
    _Rule(
        "private-key",
        re.compile(
            r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
            r"(?:[\s+]{1,4}(?:Proc-Type|DEK-Info|Version|Comment): [\w ,.-]{1,80}){0,4}"
            rf"(?P<secret>(?:{_KEY_LINE})+)"
        ),
        ("private key",),
        blocks=lambda text: len(text) >= 60,
    ),
    _Rule(
        "url-password",
        re.compile(r"://[^\s/:@\"'\\]{0,128}:(?P<secret>[^\s/\"'\\]{1,256})@"),
        ("://",),
        masks=lambda text: not _PLACEHOLDER.search(text),
        blocks=_is_strong,
    ),
    _Rule(
        "authorization",
        re.compile(
            r"(?:Bearer|(?i:authorization: (?:basic|token|bot))) (?P<secret>[\w.~+/=-]{12,})"
        ),
        ("bearer ", "authorization: "),
        _is_value,
        _is_strong,
    ),
    _Rule(
        "password",
        re.compile(
            rf"{_PASSWORD_NAME}(?:\\?[\"'])?(?:: ?str)? {{0,20}}(?::=|=>|[:=]) {{0,20}}\\?[\"'`]"
            r"(?P<secret>[^\s\"'`\\]{6,256})\\?[\"'`]"
        ),
        _PASSWORD_HINTS,
        _is_value,
        _is_strong,
    ),
    _Rule(
        "password",
        re.compile(
            rf"{_PASSWORD_NAME}(?:=|: )(?P<secret>[\w!#$%*+/=?@^~.-]{{6,256}}+)"
            r"(?=$|[\s&\"'`]|\\[nr\"])",
            re.ASCII,
        ),
        _PASSWORD_HINTS,
        _is_value,
        _is_strong,
    ),
)


class Secrets:
    def __init__(self, known: Iterable[str] = (), patterns: Iterable[str] = ()) -> None:
        """`known` are the runtime's own secret values; `patterns` are further regexes."""
        self._known = {
            spelling
            for value in map(str.strip, known)
            if len(value) >= _SHORTEST
            for spelling in (value, json.dumps(value)[1:-1], quote(value, safe=""))
        }
        self._found: tuple[str, ...] = ()
        try:
            self._rules = (*_RULES, *(_Rule("custom", re.compile(p)) for p in patterns))
        except re.error as error:
            raise ConfigError(f"The secret pattern {error.pattern!r} is wrong: {error}") from None

    def warm(self) -> None:
        """Starts the scanner without waiting. Call it when a run that may change files begins."""
        SCANNER.warm()

    def mask(self, text: str) -> str:
        """Hides known values, common kinds of secret, and whatever `find` has lately found."""
        spans = [
            (s, e)
            for rule, s, e in self._matches(text)
            # A shell would run this, so whoever approves it must see it.
            if rule.masks(text[s:e]) and not _SUBSTITUTION.search(text, s, e)
        ]
        for value in (*self._known, *self._found):
            if value in text:
                spans += _occurrences(value, text)
        parts, done = [], 0
        for start, end in sorted(spans):
            if start >= done:
                parts += [text[done:start], MASK]
            done = max(done, end)
        return "".join(parts) + text[done:]

    def mask_found(self, text: str) -> str:
        """Masks only what the scanner has recently found, in a way that keeps JSON valid."""
        for value in self._found:
            text = text.replace(json.dumps(value, ensure_ascii=False)[1:-1], MASK)
        return text

    async def learn(self, text: str) -> None:
        """Scans the text, so that `mask` also knows the rarer kinds of secret in it."""
        await asyncio.to_thread(self.find, text)

    async def scrub(self, text: str) -> str:
        """Scans and then masks. For text such as a patch, whose earlier scan may be forgotten."""
        await self.learn(text)
        return await asyncio.to_thread(self.mask, text)

    def find(self, text: str) -> list[Hit]:
        """At most one hit a line. It waits for the scanner, so call it in a thread."""
        if not text.strip():
            return []
        spans = [(r.name, s, e) for r, s, e in self._matches(text) if r.blocks(text[s:e])]
        # A short value of our own, such as a database's password, may be an ordinary word.
        for value in (value for value in self._known if len(value) >= 16 or _is_strong(value)):
            spans += [("runtime-secret", s, e) for s, e in _occurrences(value, text)]
        breaks = [match.start() for match in re.finditer("\n", text)] if spans else []
        findings = [(rule, bisect.bisect_left(breaks, s) + 1, text[s:e]) for rule, s, e in spans]
        scanned = [f for f in SCANNER.scan(text) if not _is_made_up(f[0], f[2])]
        self._remember(value for _, _, value in scanned)
        hits: dict[int, Hit] = {}
        for rule, line, value in (*findings, *scanned):
            shown = value[:4] if len(value) >= 20 and value[:4].isascii() else ""
            hits.setdefault(line, Hit(line=line, rule=rule, masked=shown.strip() + MASK))
        return [hits[line] for line in sorted(hits)]

    def _matches(self, text: str) -> Iterator[tuple[_Rule, int, int]]:
        lowered = text.lower()
        for rule in self._rules:
            if any(map(lowered.__contains__, rule.hints)):
                for match in rule.pattern.finditer(text):
                    yield rule, *match.span("secret" if "secret" in match.re.groupindex else 0)

    def _remember(self, values: Iterable[str]) -> None:
        # Line by line, since a patch puts a sign before each line of a longer secret.
        lines = [line.strip() for value in values for line in value.splitlines()]
        new = [line for line in lines if len(line) >= _SHORTEST and not line.startswith("-----")]
        if new:
            self._found = tuple(dict.fromkeys((*new, *self._found[:_REMEMBERED])))


def _is_made_up(rule: str, value: str) -> bool:
    """The scanner's generic rules also report such things as `postgres://app:app@localhost`."""
    return rule.startswith("generic") and not _is_strong(value)


def _occurrences(value: str, text: str) -> Iterator[tuple[int, int]]:
    start = text.find(value)
    while start >= 0:
        yield start, start + len(value)
        start = text.find(value, start + len(value))
