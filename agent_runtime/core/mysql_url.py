"""Reads a MySQL URL. Its TLS options are those of MySQL's clients, SQLAlchemy and PyMySQL."""

import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import parse_qsl

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError
from sqlalchemy import URL, make_url

from agent_runtime.core.errors import ConfigError
from agent_runtime.core.faults import describe

_Path = Annotated[Path, AfterValidator(lambda path: path.absolute())]
_Mode = Annotated[
    # Not PREFERRED: that is plain text whenever the server, or someone between, says so.
    Literal["DISABLED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY"],
    BeforeValidator(lambda mode: mode.upper().replace("-", "_")),
]


class _TlsOptions(BaseModel):
    ssl: bool | None = None
    ssl_disabled: bool | None = None
    ssl_mode: _Mode | None = None
    ssl_ca: _Path | None = None
    ssl_capath: _Path | None = None
    ssl_cert: _Path | None = None
    ssl_key: _Path | None = None
    ssl_cipher: str | None = None
    ssl_verify_cert: bool | None = None
    ssl_verify_identity: bool | None = None
    ssl_check_hostname: bool | None = None


class _DriverOptions(BaseModel):
    """These go to aiomysql."""

    host: str | None = None
    port: int | None = Field(None, ge=1, le=65535)
    user: str | None = None
    password: str | None = None
    db: str | None = None
    unix_socket: str | None = None
    connect_timeout: int = Field(10, ge=1)
    charset: str | None = Field(None, pattern=r"^\w+$")
    use_unicode: bool | None = None
    autocommit: bool | None = Field(None, exclude=True)
    """Taken and ignored, since it would undo every transaction."""
    auth_plugin: str | None = None
    client_flag: int | None = None
    init_command: str | None = None
    local_infile: bool | None = None
    program_name: str | None = None
    read_default_file: str | None = None
    read_default_group: str | None = None
    sql_mode: str | None = None


@dataclass(frozen=True)
class MysqlAddress:
    url: URL
    """Has only the options that aiomysql takes."""
    tls: ssl.SSLContext | None


def read(address: str) -> MysqlAddress:
    url = make_url(address)
    # Checked first, since the errors below would show the rest of that password.
    if re.search(r"//[^:/]*:[^@]*@[^/]*@", address):
        raise _wrong("has an @ in its password. Write it as %40.")
    given = _options(url, address)
    try:
        tls = _TlsOptions.model_validate(given)
        driver = _DriverOptions.model_validate({"port": url.port} | given)
    except ValidationError as error:
        raise _wrong(f"has a wrong option, {describe(error.errors())}") from None
    if not (url.database or driver.db or driver.read_default_file):
        raise _wrong("names no database. End it with /NAME, before any options.")
    # The tables are utf8mb4, so any other character set would garble them.
    passed = driver.model_dump(exclude_none=True) | {"charset": "utf8mb4", "use_unicode": True}
    query = {name: str(value) for name, value in passed.items() if name != "port"}
    url = url.set(drivername="mysql+aiomysql", port=driver.port, query=query)
    return MysqlAddress(url, _context(tls))


def _wrong(fault: str) -> ConfigError:
    return ConfigError(f"The database URL {fault}")


def _options(url: URL, address: str) -> dict[str, str]:
    """By their own names: `ssl-mode`, `sslMode` and `ssl_mode` are one option."""
    names = (*_TlsOptions.model_fields, *_DriverOptions.model_fields)
    known = {name.replace("_", ""): name for name in names}
    # SQLAlchemy drops an option without a value, so `ssl_ca=$UNSET` would mean plain text.
    query = address.rpartition("@")[2].partition("?")[2]
    for spelling, value in parse_qsl(query, keep_blank_values=True):
        if not value and re.search("ssl|tls", spelling.lower()):
            raise _wrong(f"gives {spelling!r} no value.")
    options: dict[str, str] = {}
    for spelling, values in url.normalized_query.items():
        if not (name := known.get(re.sub("[-_]", "", spelling.lower()))):
            similar = get_close_matches(spelling.lower(), names, 1)
            advice = f"Did you mean {similar[0]}?" if similar else "See docs/database.md."
            raise _wrong(f"has an unknown option, {spelling!r}. {advice}")
        if name in options or len(values) > 1:
            raise _wrong(f"gives {name} twice.")
        options[name] = values[0]
    return options


def _agreed(question: str, default: bool, **answers: bool | None) -> bool:
    """What the options say about one question. Those that answer None have no say."""
    said = {answer: name for name, answer in answers.items() if answer is not None}
    if len(said) > 1:
        raise _wrong(f"has {said[True]} and {said[False]}, which disagree on {question}.")
    return next(iter(said), default)


def _context(options: _TlsOptions) -> ssl.SSLContext | None:
    """Any TLS option turns on TLS with every check, unless an option turns a check off."""
    mode = options.ssl_mode
    asking = {name: True for name, value in options if value} | {
        "ssl": options.ssl,
        "ssl_disabled": None if options.ssl_disabled is None else not options.ssl_disabled,
        "ssl_mode": mode and mode != "DISABLED",
    }
    if not _agreed("using TLS", bool(options.model_fields_set), **asking):
        return None
    own_ca = bool(options.ssl_ca or options.ssl_capath)
    check_ca = _agreed(
        "checking the certificate",
        own_ca or mode != "REQUIRED",
        ssl_mode=mode in ("VERIFY_CA", "VERIFY_IDENTITY") or None,
        ssl_verify_cert=options.ssl_verify_cert,
        ssl_verify_identity=options.ssl_verify_identity or None,
        ssl_check_hostname=options.ssl_check_hostname or None,
    )
    # Not `create_default_context`: from Python 3.13 it refuses the certificates that MySQL makes.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = _agreed(
        "checking the host name",
        check_ca and mode in (None, "VERIFY_IDENTITY"),
        ssl_mode=mode == "VERIFY_IDENTITY" or None,
        ssl_verify_identity=options.ssl_verify_identity,
        ssl_check_hostname=options.ssl_check_hostname,
    )
    context.verify_mode = ssl.CERT_REQUIRED if check_ca else ssl.CERT_NONE
    if not own_ca:
        context.load_default_certs()
    _load(context, options)
    return context


def _load(context: ssl.SSLContext, options: _TlsOptions) -> None:
    if options.ssl_ca:
        with _using("ssl_ca", options.ssl_ca, "it holds no certificate in PEM format"):
            context.load_verify_locations(cafile=options.ssl_ca)
    if options.ssl_capath:
        with _using("ssl_capath", options.ssl_capath):
            next(options.ssl_capath.iterdir(), None)  # OpenSSL would not look until it connects.
            context.load_verify_locations(capath=options.ssl_capath)
    if options.ssl_key:
        if not options.ssl_cert:
            raise _wrong("has ssl_key without ssl_cert.")
        with _using("ssl_key", options.ssl_key):
            options.ssl_key.open().close()
    if options.ssl_cert:
        fault = "it must be in PEM format, and ssl_key must be its key, without a passphrase"
        with _using("ssl_cert", options.ssl_cert, fault):
            # Without a password, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(options.ssl_cert, options.ssl_key, password="")
    if options.ssl_cipher:
        with _using("ssl_cipher", options.ssl_cipher, "it matches no cipher"):
            context.set_ciphers(options.ssl_cipher)


@contextmanager
def _using(option: str, value: Path | str, if_refused: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = if_refused if isinstance(error, ssl.SSLError) else error.strerror
        raise _wrong(f"has {option}={value}, which cannot be used: {cause}.") from None
