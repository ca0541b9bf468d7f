"""The driver for MySQL and MariaDB, and what to tell people when it cannot log in."""

import asyncio
import ssl
from collections.abc import Callable
from typing import Any, TypeVar

import aiomysql  # type: ignore[import-untyped]
from sqlalchemy import Connection, select
from sqlalchemy.ext.asyncio import create_async_engine

from agent_runtime.core import mysql_url
from agent_runtime.core.schema import write_lock

T = TypeVar("T")

_CLIENT_SSL = 1 << 11
# MySQL's error numbers, then OpenSSL's.
_ACCESS_DENIED, _CANNOT_CONNECT, _INSECURE_TRANSPORT = 1045, 2003, 3159
_OTHER_HOST = (62, 64)
_UNKNOWN_CA = (2, 7, 18, 19, 20, 21)

_TURN_ON_TLS = "Add ?ssl_ca=FILE to the database URL, with the certificate of the server's CA."


class Mysql:
    def __init__(self, address: str) -> None:
        server = mysql_url.read(address)
        self._engine = create_async_engine(
            server.url,
            connect_args={"async_creator_fn": _connect, "ssl": server.tls},
            pool_pre_ping=True,
            hide_parameters=True,
        )
        self._working: set[asyncio.Task[Any]] = set()

    async def run(self, work: Callable[[Connection], T], *, writing: bool) -> T:
        """The work has a task of its own, so that a caller who is cancelled always stops.

        aiomysql and the pool use `asyncio.wait_for`, which on Python 3.11 can swallow that.
        """

        async def connected() -> T:
            async with self._engine.connect() as conn:
                return await conn.run_sync(work)

        self._working.add(task := asyncio.create_task(connected()))
        task.add_done_callback(self._forget)
        return await asyncio.shield(task)

    def lock(self, conn: Connection) -> None:
        conn.execute(select(write_lock).with_for_update())

    async def close(self) -> None:
        for task in self._working:
            task.cancel()
        await asyncio.gather(*self._working, return_exceptions=True)
        await self._engine.dispose()

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._working.discard(task)
        if not task.cancelled():
            task.exception()  # If its caller has left, nobody needs the error.


class _NoTls(Exception):
    pass


class _Connection(aiomysql.Connection):  # type: ignore[misc]
    async def _request_authentication(self) -> None:
        # aiomysql would log in as plain text, so this has to come before it sends anything.
        if self._ssl_context and not self.server_capabilities & _CLIENT_SSL:
            raise _NoTls
        await super()._request_authentication()

    def close(self) -> None:
        # TLS would wait for the server's goodbye, and a command's event loop ends before that.
        if self._writer:
            self._writer.transport.abort()
        super().close()


async def _connect(*, password: str = "", **settings: Any) -> _Connection:
    """Every failure is an OperationalError, and so reaches people as `Unavailable`."""
    where = settings.get("unix_socket") or f"{settings.get('host', 'localhost')}"
    where += f":{settings['port']}" if "port" in settings else ""
    conn = None
    try:
        # aiomysql sends a password as Latin-1, where MySQL's own clients send UTF-8.
        conn = _Connection(password=password.encode().decode("latin1"), **settings)
        # aiomysql's own limit ends with the TCP handshake.
        async with asyncio.timeout(settings["connect_timeout"]):
            await conn._connect()
    except Exception as error:
        if conn:
            conn.close()
        explained = _explained(error, where, tls=bool(settings["ssl"]))
        raise aiomysql.OperationalError(explained) from error
    return conn


def _explained(error: BaseException, where: str, *, tls: bool) -> str:
    """What happened, and then what to do."""
    if error.args[:1] == (_CANNOT_CONNECT,):
        error = error.__cause__ or error
    match error:
        case _NoTls():
            return (
                f"{where} offers no TLS, and the database URL asks for it. "
                "Turn TLS on at the server, or take the ssl options out of the URL."
            )
        case ssl.SSLCertVerificationError(verify_code=code) if code in _OTHER_HOST:
            return (
                f"The certificate of {where} is for another host. Use the name that it was "
                "issued to, or ssl_mode=VERIFY_CA to check only its CA."
            )
        case ssl.SSLCertVerificationError(verify_code=code) if code in _UNKNOWN_CA:
            return (
                f"The certificate of {where} is not from a trusted CA. "
                "Set ssl_ca in the database URL to the certificate of the CA that issued it."
            )
        case ssl.SSLCertVerificationError(verify_message=message):
            return f"The certificate of {where} is not valid: {message}. Renew it at the server."
        case ssl.SSLError():
            return f"TLS with {where} failed: {error.reason}. Check the URL's ssl options."
        case TimeoutError():
            return f"{where} did not answer in time."
        case OSError():
            return f"Cannot connect to {where}: {error.strerror or error}."
        case aiomysql.OperationalError(args=(code, _)) if code == _INSECURE_TRANSPORT:
            return f"{where} takes only TLS (require_secure_transport). {_TURN_ON_TLS}"
        case aiomysql.OperationalError(args=(code, message)) if code == _ACCESS_DENIED:
            # An account's REQUIRE clause gives the same error as a wrong password.
            needed = "a client certificate (ssl_cert, ssl_key)" if tls else "TLS (ssl_ca)"
            return f"{message}. Check the password, and whether the account requires {needed}."
        case aiomysql.OperationalError(args=(_, message)):
            return f"Cannot log in to {where}: {str(message).rstrip('.')}."
    return f"Cannot log in to {where}: {error}. Check that it is a MySQL or MariaDB server."


def tls_version(conn: Connection) -> str:
    """As the server sees it. Empty for a connection in plain text."""
    return str(conn.exec_driver_sql("SHOW SESSION STATUS LIKE 'Ssl_version'").one()[1])
