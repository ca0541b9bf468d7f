"""Renders templates, with translations and headers. Nothing is loaded before the first visit."""

import base64
import hashlib
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastapi import Request, Response

from agent_runtime.core.sentences import Language, Sentence
from agent_runtime.core.view import WORKSPACE
from agent_runtime.web import check_logs, file_names, live, text

if TYPE_CHECKING:
    from jinja2 import Environment

_TEMPLATES = Path(__file__).with_name("templates")
_ACCEPTED = re.compile(r"(?:^|,)\s*(en|ko)(?:-[\w-]+)?\s*(?:;\s*q=([01](?:\.\d*)?))?\s*(?=,|$)")

# The URL is the credential, so it must not reach a cache, a crawler or another site.
PRIVATE = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex, nofollow",
}


@dataclass(frozen=True)
class Translator:
    language: Language

    def __call__(self, key: str, otherwise: str | None = None, **fields: object) -> str:
        """`otherwise` is the fallback for a key that comes from data, and may be untranslated."""
        if otherwise is not None and key not in strings():
            return otherwise
        return strings()[key][self.language].format(**fields)

    def said(self, sentence: Sentence | Mapping[str, Any] | None, otherwise: str) -> str:
        """The runtime's own words. A transcript has them as JSON, and an old run not at all."""
        return Sentence.model_validate(sentence).text(self.language) if sentence else otherwise


def translator_for(request: Request) -> Translator:
    offers = _ACCEPTED.findall(request.headers.get("accept-language", "").lower())
    weights = {language: float(weight or 1) for language, weight in reversed(offers)}
    wanted = [language for language, _ in offers if weights[language] > 0]
    return Translator(max(wanted, key=weights.__getitem__, default="en"))


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    t = translator_for(request)
    headers = {
        **PRIVATE,
        "Content-Security-Policy": _policy(),
        "Content-Language": t.language,
    }
    return Response(render(template, t, **values), status, headers, "text/html")


def render(template: str, t: Translator, /, **values: Any) -> bytes:
    html = _environment().get_template(f"{template}.html").render(t=t, **values)
    return html.encode(errors="replace")


@cache
def strings() -> Mapping[str, Mapping[str, str]]:
    tables = tomllib.loads(_source("strings/*.toml"))
    return {f"{name}.{key}": each for name, table in tables.items() for key, each in table.items()}


@cache
def _source(pattern: str) -> str:
    return "\n".join(path.read_text("utf-8") for path in sorted(_TEMPLATES.glob(pattern)))


@cache
def _policy() -> str:
    """The page's own style and script are allowed by their hashes, and nothing else is."""

    def digest(name: str) -> str:
        sha256 = hashlib.sha256(_source(name).encode()).digest()
        return f"'sha256-{base64.b64encode(sha256).decode()}'"

    return (
        f"default-src 'none'; style-src {digest('styles/*.css')}; script-src {digest('page.js')}; "
        "img-src 'self' data:; connect-src 'self'; frame-src 'self'; "
        "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    )


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(source=_source, workspace=WORKSPACE, build=live.version(_policy()))
    environment.filters.update(
        exact=text.exact, plain=text.plain, prose=text.prose, headline=text.headline
    )
    environment.filters.update(log_of=check_logs.of, name_parts=file_names.parts, size=text.size)
    environment.tests.update(
        readable=lambda path: file_names.kind_of(path) is not None,
        image=lambda path: file_names.kind_of(path) == "image",
    )
    return environment
