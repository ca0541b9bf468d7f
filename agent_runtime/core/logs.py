"""Structured logs on stderr, with secrets masked."""

import logging
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NoReturn

import structlog
from structlog.typing import EventDict, Processor

from agent_runtime.core.redaction import Redactor

_LATER = ThreadPoolExecutor(1, "log")


class _Forwarding(logging.Handler):
    """Hands the libraries' lines to structlog."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(KeyError, TypeError, ValueError):  # An odd level or format must fail no work.
            structlog.get_logger().log(
                record.levelno, record.getMessage(), exc_info=record.exc_info
            )


def configure(redactor: Redactor) -> None:
    """Readable lines at a terminal, and JSON lines anywhere else."""
    shared: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper("iso"),
        structlog.processors.format_exc_info,
    ]
    render: Processor = (
        structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer(ensure_ascii=False, default=str)
    )

    def write(entry: EventDict) -> None:
        # A full disk must not make logging fail the work that is being logged.
        with suppress(OSError):
            os.write(2, f"{render(None, '', entry)!s}\n".encode(errors="replace"))

    def emit(_: object, __: str, entry: EventDict) -> NoReturn:
        names = [name for name in entry if name != "timestamp"]
        values = [_as_data(entry[name]) for name in names]

        def write_masked() -> None:
            write({**entry, **dict(zip(names, redactor.apply(values), strict=True))})

        if redactor.is_plainly_clean(values):
            write(entry)
        else:
            # The caller may be the event loop, which must not wait for the scanner.
            try:
                _LATER.submit(write_masked)
            except RuntimeError:  # The process is exiting.
                write_masked()
        raise structlog.DropEvent

    logging.basicConfig(handlers=[_Forwarding()], level=logging.WARNING, force=True)
    # Our own lines skip the logging module, which would triple their cost.
    structlog.configure(processors=[*shared, emit], cache_logger_on_first_use=True)


def _as_data(value: object) -> object:
    """Anything else, such as an exception, is written as text, and so must be masked as text."""
    if isinstance(value, list | tuple):
        return list(map(_as_data, value))
    return value if isinstance(value, int | float | None) else str(value)
