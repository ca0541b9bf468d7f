"""Our own patterns for common kinds of secret."""

import base64
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from agent_runtime.core.masking import Match
from agent_runtime.core.random_words import KEY_CHARACTERS, looks_random

_PLACEHOLDER = re.compile(
    r"(?i)example|sample|dummy|fake|placeholder|change.?(me|it)|your|redacted|masked|xxxx|\*\*\*"
    r"|\$\{|\{\{|^[$%<{\[]\(?[a-z_]+\W*$"
)
_NAME_OR_PATH = re.compile(r"[A-Za-z_]+([.:/-]+[A-Za-z_]\w*)+|[A-Z0-9]+(_[A-Z0-9]+)+|[.~]*/.*")
_SUBSTITUTION = re.compile(r"\$\(.*\)|`.*`")
_TEST_VALUE = re.compile(r"(?i)test|mock|wrong|invalid|password|secret|token|privatekey|abcd|12345")


def _is_value(text: str) -> bool:
    """Not a placeholder, a variable's name, a path or a plain word."""
    return not (
        _PLACEHOLDER.search(text)
        or _NAME_OR_PATH.fullmatch(text)
        or re.fullmatch(r"[^\W\d]+|[\d._]+|\w+://.*", text)
    )


def is_strong(text: str) -> bool:
    """Whether it looks like a real password, and not one made up for a test or an example."""
    kinds = sum(bool(re.search(kind, text)) for kind in ("[a-z]", "[A-Z]", r"\d", r"[^\w.-]"))
    varied = len(set(text)) >= 8 and (kinds >= 3 or len(re.findall(r"\d+", text)) >= 4)
    return len(text) >= 10 and varied and _is_value(text) and not _TEST_VALUE.search(text)


def _is_no_code(text: str) -> bool:
    """Without quotes, a value may be a variable or an expression."""
    return _is_value(text) and (looks_random(text) or bool(re.search(r"[!#$@?]", text)))


def _is_real(text: str) -> bool:
    return len(set(text)) >= 10 and not re.search("(?i)example|xxxxx", text)


def _password_in(login: str) -> str:
    try:
        return base64.b64decode(login).decode().partition(":")[2]
    except ValueError:
        return ""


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
    unless: re.Pattern[str] | None = None
    """A match does not block if this is found in the text that ends with its value."""


# In JSON, a word may follow the last character of an escape.
_BEGAN_A_WORD = r"(?:(?<![A-Za-z0-9].)|(?<=\\[nrt].)|(?<=\\u.{5}))"


def _token(name: str, prefixes: str, rest: str) -> _Rule:
    starts = prefixes.split()
    # The boundary is tested after the first letter, so that the search can skip to that letter.
    pattern = f"(?:{'|'.join(s[0] + _BEGAN_A_WORD + re.escape(s[1:]) for s in starts)}){rest}"
    hints = tuple(start.lower() for start in starts)
    return _Rule(name, re.compile(pattern, re.ASCII), hints, blocks=_is_real)


_PASSWORD_NAME = (
    r"(?i:pass(?:word|wd|phrase)|_pass|_pwd|secret(?:_key_base)?|token"
    r"|(?:api|access|secret|private)[_-]?key)"
)
_PASSWORD_HINTS = ("pass", "_pwd", "secret", "token", "key")
# A UUID is not here: some services issue their keys as UUIDs, so only its name can clear one.
_NO_CREDENTIAL = re.compile(
    r"""(?ix)(?:
        # An assembly's name, a request's id, or a cursor. Facebook's page tokens begin with EAA.
        (?:public[_-]?key|idempotency|continuation|pagination|(?:\b|next_?|prev_?|previous_?)page)
            [_-]?token[\\"'`:=>\ ]++(?!EAA)[\w+/=.~-]++
        # A contract's address. A private key is longer.
        | token[\\"'`:=>\ ]++0x[0-9a-f]{40}
        # A regex for what a password must look like.
        | ["'`]\^(?=\S*\[(?:a-z|0-9))\S*\$
    )\Z"""
)
_KEY_GAP = r"(?:[\s+\"',>]|(?<=\n)-(?!-)|\\[nr\"]){1,40}+"
_KEY_LINE = rf"{_KEY_GAP}(?:[A-Za-z0-9+/=]{{16,}}+|[A-Za-z0-9+/=]++(?={_KEY_GAP}-+END))"
_KEY_PIECE = f"[{KEY_CHARACTERS}]{{12,}}+"
_BARE_VALUE = r"(?P<secret>[\w!#$%*+/=?@^~.-]{6,256}+)"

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
        blocks=is_strong,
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
    # Beside the mark of a cut in a line or in long output, a random word may be half a key.
    _Rule(
        "cut-key",
        re.compile(
            rf"(?:(?<=…)|(?<=…\]\n)){_KEY_PIECE}|(?<![{KEY_CHARACTERS}]){_KEY_PIECE}(?=…|\n\[… )"
        ),
        ("…",),
        looks_random,
        lambda _: False,
    ),
    # What is left of a private key whose start was cut off.
    _Rule(
        "private-key",
        re.compile(
            r"(?m)^(?P<secret>(?:[A-Za-z0-9+/=]{1,76}+\r?\n){0,99}[A-Za-z0-9+/=]{1,76}+)\r?\n"
            r"-----END [A-Z ]{0,20}PRIVATE KEY"
        ),
        ("private key",),
        looks_random,
        lambda _: False,
    ),
    _Rule(
        "url-password",
        re.compile(r"://[^\s/:@\"'\\]{0,128}:(?P<secret>[^\s/\"'\\]{1,256})@"),
        ("://",),
        masks=lambda text: not _PLACEHOLDER.search(text),
        blocks=is_strong,
    ),
    _Rule(
        "authorization",
        re.compile(
            r"(?:Bearer|(?i:authorization: (?:basic|token|bot))) (?P<secret>[\w.~+/=-]{12,})"
        ),
        ("bearer ", "authorization: "),
        _is_value,
        is_strong,
    ),
    _Rule(
        "password",
        re.compile(
            rf"{_PASSWORD_NAME}(?:\\?[\"'])?(?:: ?str)? {{0,20}}(?::=|=>|[:=]) {{0,20}}\\?[\"'`]"
            r"(?P<secret>[^\s\"'`\\]{6,256})\\?[\"'`]"
        ),
        _PASSWORD_HINTS,
        _is_value,
        is_strong,
        _NO_CREDENTIAL,
    ),
    _Rule(
        "password",
        re.compile(rf"{_PASSWORD_NAME}(?:=|: ){_BARE_VALUE}(?=$|[\s&\"'`]|\\[nr\"])", re.ASCII),
        _PASSWORD_HINTS,
        _is_value,
        is_strong,
        _NO_CREDENTIAL,
    ),
    # The rest of a line in an INI file such as .pypirc, in aligned YAML, or in .netrc.
    _Rule(
        "password",
        re.compile(
            rf"(?:{_PASSWORD_NAME}[ \t]{{0,40}}+[=:][ \t]{{0,40}}+|password[ \t]{{1,40}}+)"
            rf"{_BARE_VALUE}(?=[ \t]{{0,40}}+(?:[\r\n\"']|$)|[ \t]{{1,40}}+[#;])",
            re.ASCII,
        ),
        _PASSWORD_HINTS,
        _is_no_code,
        lambda text: _is_no_code(text) and is_strong(text),
        _NO_CREDENTIAL,
    ),
    _Rule(
        "password",
        re.compile(
            r"(?:machine\s++\S{1,256}+|default)\s++login\s++\S{1,256}+\s++"
            r"(?:account\s++\S{1,256}+\s++)?password\s++(?P<secret>[^\s\"'`\\]{6,256})"
        ),
        ("login",),
        _is_value,
        is_strong,
    ),
    # Maven's settings, and a container's variables in Kubernetes.
    _Rule(
        "password",
        re.compile(
            rf"(?:<{_PASSWORD_NAME}>"
            r"|_(?:PASSWORD|SECRET|TOKEN|API_KEY)\"?,?\s++\"?value\"?: [\"']?)"
            rf"{_BARE_VALUE}(?=$|[\s<\"'])",
            re.ASCII,
        ),
        ("</pass", "</secret", "</token", "key>", "value:", '"value":'),
        _is_value,
        is_strong,
    ),
    # `user:password` in Base64, as npm and Docker keep it.
    _Rule(
        "registry-login",
        re.compile(r"(?:_auth ?= ?\"?|\"auth\": ?\")(?P<secret>[A-Za-z0-9+/]{12,}+={0,2})"),
        ("_auth", '"auth"'),
        lambda text: bool(_password_in(text)),
        lambda text: is_strong(_password_in(text)),
    ),
    # Apart from passwords, because its slashes can make it look like a path.
    _Rule(
        "aws-secret-key",
        re.compile(
            r"(?i:secret[_ -]?access[_ -]?key|aws[_.-]?(?:secret[_-]?key|session[_-]?token))"
            r"[\"'\] \t:=>,]{1,40}+(?:\n\s*+value: [\"']?)?(?P<secret>[A-Za-z0-9+/]{40,}+={0,2})"
        ),
        ("secret", "session"),
        looks_random,
        lambda text: looks_random(text) and _is_real(text),
    ),
)


def matches(text: str, patterns: Iterable[str]) -> Iterator[Match]:
    """What the rules and these further regexes would mask or block, rule by rule."""
    lowered = text.lower()
    for rule in (*_RULES, *(_Rule("custom", re.compile(pattern)) for pattern in patterns)):
        if not any(map(lowered.__contains__, rule.hints)):
            continue
        for match in rule.pattern.finditer(text):
            start, end = match.span("secret" if "secret" in match.re.groupindex else 0)
            value = text[start:end]
            # A shell would run a substitution, so whoever approves it must see it.
            masks = rule.masks(value) and not _SUBSTITUTION.search(value)
            blocks = rule.blocks(value) and not (
                rule.unless and rule.unless.search(text, max(0, match.start() - 40), end)
            )
            if masks or blocks:
                yield Match(rule.name, start, end, masks, blocks)
