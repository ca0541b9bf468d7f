"""What every section of the config is built from."""

import re
from pathlib import Path
from types import UnionType
from typing import Annotated, Union, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationInfo,
    field_validator,
)

# Twenty letters and digits in a row are a secret key, not a name that a person would choose.
RANDOM_TEXT = re.compile(r"(?=[A-Za-z]*[0-9])(?=[0-9]*[A-Za-z])[A-Za-z0-9]{20,}")


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", validate_by_name=True)

    @field_validator("*", mode="before")
    @classmethod
    def _wrap_single_value(cls, value: object, info: ValidationInfo) -> object:
        kinds = choices(cls.model_fields[info.field_name or ""].annotation)
        only_lists = all(get_origin(kind) is tuple for kind in kinds)
        return (value,) if only_lists and isinstance(value, str | int) else value


def choices(annotation: object) -> list[object]:
    """The types that a field accepts, except None."""
    if get_origin(annotation) in (Union, UnionType):
        return [kind for kind in get_args(annotation) if kind is not type(None)]
    return [annotation]


def anchored(path: Path, info: ValidationInfo) -> Path:
    """Relative paths start at the config file's folder."""
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    try:
        return (folder / path.expanduser()).resolve()
    except RuntimeError:
        raise ValueError(f"cannot tell where {path} is; write the full path") from None
    except UnicodeEncodeError:
        raise ValueError("this locale cannot spell the path; set LC_ALL=C.UTF-8") from None


def _filled(value: object) -> object:
    if isinstance(value, str) and not value.strip():
        raise ValueError('give a path; "." is the folder of this file')
    return value


def _discord_id(value: object) -> str:
    if not re.fullmatch(r"[0-9]{1,20}", text := str(value).strip()):
        shown = repr(value) if len(text) <= 24 else "this"
        raise ValueError(f"{shown} is not a Discord id; use Copy ID in Discord's developer mode")
    return text


def _name(value: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", value):
        raise ValueError("a name has up to 64 letters, digits, dots, dashes or underscores")
    return value


def _variable(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", value) or RANDOM_TEXT.search(value):
        raise ValueError("give the name of an environment variable, and put the secret in .env")
    return value


def _url(value: str) -> str:
    if value and not value.lower().startswith(("http://", "https://")):
        raise ValueError("expected an address that starts with http:// or https://")
    return value


LocalPath = Annotated[Path, BeforeValidator(_filled), AfterValidator(anchored)]
DiscordId = Annotated[str, BeforeValidator(_discord_id)]
Name = Annotated[str, AfterValidator(_name)]
Url = Annotated[str, AfterValidator(_url)]
Variable = Annotated[str, AfterValidator(_variable)]
