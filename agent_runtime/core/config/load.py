"""Reads `simdeong.toml` and the `.env` beside it, however an editor saved them."""

import io
import os
import re
import tomllib
from contextlib import suppress
from pathlib import Path

from dotenv.parser import parse_stream
from pydantic import ValidationError

from agent_runtime.core import decoding
from agent_runtime.core.config import mistakes
from agent_runtime.core.config.server import Config
from agent_runtime.core.errors import ConfigError

_PADDING = " \t\u00a0\u200b\u3000\ufeff"
# A config has few words beyond ASCII, too few to tell more encodings apart.
_ENCODINGS = (*decoding.UNICODE, "cp949", "cp1252")


def config_path(given: Path | None = None) -> Path:
    return (given or Path(os.environ.get("SIMDEONG_CONFIG") or "simdeong.toml")).expanduser()


def load_config(given: Path | None = None) -> Config:
    path = config_path(given)
    if not os.path.lexists(path):
        raise ConfigError(f"{path} does not exist. Run `simdeong init` to write one.")
    config = parse_config(read_text(path), path)
    return config.with_environment(load_environment(path), path, env_path(path))


def parse_config(text: str, path: Path) -> Config:
    """Raises with one line for each mistake."""
    try:
        context = {"folder": path.resolve().parent}
        return Config.model_validate(tomllib.loads(text), context=context)
    except tomllib.TOMLDecodeError as error:
        lines = [mistakes.of_syntax(error, text)]
    except ValidationError as error:
        lines = mistakes.of_values(error)
    raise ConfigError("\n".join(f"{path}: {line}" for line in lines))


def env_path(config: Path) -> Path:
    return config.parent / ".env"


def load_environment(config: Path) -> dict[str, str]:
    """The variables of `.env` beside this config, overridden by the process's non-empty ones."""
    path = env_path(config)
    # A folder of this name is somebody's virtual environment.
    saved = parse_env(read_text(path), path) if path.is_file() else {}
    return saved | {name: value for name, value in os.environ.items() if value or name not in saved}


def parse_env(text: str, path: Path) -> dict[str, str]:
    """Values are taken as written: a `$` in a secret is not expanded."""
    saved = {}
    for line in parse_stream(io.StringIO(text)):
        if line.key is None and not line.error:
            continue
        name = (line.key or "").strip(_PADDING)
        if line.error or line.value is None or not re.fullmatch(r"[\w.-]+", name):
            written = line.original.string
            number = line.original.line + written[: -len(written.lstrip()) or None].count("\n")
            raise ConfigError(f"{path}: line {number}: expected NAME=value, with quotes closed.")
        saved[name] = re.sub(r"\A[“‘](.*)[”’]\Z", r"\1", line.value.strip(_PADDING))
    return saved


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from None
    # Every command reads these files, and asking chardet costs 0.2 s and 35 MB for good.
    # UTF-8 is TOML's own encoding, so only a file that is not UTF-8 is worth that.
    if b"\0" not in data:
        with suppress(UnicodeDecodeError):
            return re.sub(r"\r+\n?", "\n", data.decode().lstrip("\ufeff"))
    if (found := decoding.decode(data, _ENCODINGS)) is None:
        raise ConfigError(f"{path} is not a text file. Save it as UTF-8.")
    if misfit := re.search(r"(?m)^[^#\n]*\ufffd", found.text):
        number = found.text.count("\n", 0, misfit.start()) + 1
        raise ConfigError(
            f"{path}: line {number}: some bytes do not fit the file's encoding, "
            f"{found.encoding.upper()}. Type the line again, and save the file as UTF-8."
        )
    return found.text
