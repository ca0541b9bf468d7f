"""Writes `simdeong.toml` and `.env`."""

import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dotenv.parser import parse_stream
from wcmatch import glob

from agent_runtime.cli.setup.prompts import Option
from agent_runtime.cli.setup.repository import WHOLE
from agent_runtime.core.config.load import read_text
from agent_runtime.core.storage import write_whole

OWNER = "owner"
"""The name of the one option among the roles that is a person."""


@dataclass(frozen=True)
class Audience:
    channels: Sequence[Option]
    members: Sequence[Option]
    approvers: Sequence[Option]


@dataclass(frozen=True)
class Answers:
    project: str
    repo: str
    branch: str
    land: str
    workers: Mapping[str, str]
    """Each worker's folder."""
    engine: str
    engine_settings: Mapping[str, str]
    audience: Audience


def config_text(answers: Answers) -> str:
    return "\n".join(_lines(answers)) + "\n"


def _lines(answers: Answers) -> Iterator[str]:
    yield "# Secrets go in .env, beside this file. After a change, run `simdeong doctor`."
    yield 'data_dir = "data"'
    yield 'listen = "127.0.0.1:8770"'
    yield f"\n[engines.{answers.engine}]"
    yield from (f"{key} = {_value(value)}" for key, value in answers.engine_settings.items())
    if not answers.engine_settings.keys() & {"api_key_env", "base_url"}:
        yield f"# With no api_key_env, it uses the login of `simdeong login {answers.engine}`."
    yield from _role("member", answers.audience.members, ["run"])
    yield from _role("lead", answers.audience.approvers, ["run", "approve"])
    project = f"projects.{_key(answers.project)}"
    yield f"\n[{project}]"
    yield f"repo = {_value(answers.repo)}"
    yield f"branch = {_value(answers.branch)}"
    yield _ids("channels", answers.audience.channels)
    yield 'approvers = ["lead"]'
    yield f"land = {_value(answers.land)}  # branch, merge or pull_request"
    yield "\n# A worker may change only what its writeAllowlist matches. Globs start at the root."
    yield '# Give it tests to pass with: checks = ["make test"]'
    for name, folder in answers.workers.items():
        allowed = "**" if folder == WHOLE else f"{_literal(folder)}/**"
        yield f"\n[{project}.workers.{_key(name)}]"
        yield f"engine = {_value(answers.engine)}"
        yield f"cwd = {_value(folder)}"
        yield f"writeAllowlist = {_value([allowed])}"


def _role(name: str, who: Sequence[Option], can: list[str]) -> Iterator[str]:
    users = [each for each in who if each.name == OWNER and each.note]
    roles = [each for each in who if each not in users]
    yield f"\n[roles.{name}]"
    if roles or not users:
        yield _ids("discord_roles", roles)
    if users:
        yield _ids("discord_users", users)
    yield f"can = {_value(can)}"


def _ids(key: str, options: Sequence[Option]) -> str:
    names = ", ".join(each.name for each in options if each.name != each.id)
    comment = "".join(letter for letter in names if letter.isprintable())
    return f"{key} = {_value([each.id for each in options])}" + (comment and f"  # {comment}")


def _literal(folder: str) -> str:
    return glob.escape(folder, unix=True) if re.search(r"[*?\[{\\!]", folder) else folder


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _value(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def save_secrets(path: Path, secrets: Mapping[str, str]) -> None:
    """Sets these variables and keeps every other line. Only its owner can read the file."""
    old = parse_stream(io.StringIO(read_text(path) if path.exists() else ""))
    kept = "".join(line.original.string for line in old if line.key not in secrets).rstrip()
    lines = [kept or "# Simdeong's secrets. Keep this file out of git."]
    for name, value in secrets.items():
        escaped = re.sub(r"[\\']", r"\\\g<0>", value)
        lines.append(f"{name}='{escaped}'")
    write_whole(path.resolve(), "\n".join([*lines, ""]).encode())
