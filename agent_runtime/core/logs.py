"""Structured logs on stderr, with secrets masked."""

import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress

import structlog
from structlog.typing import EventDict, Processor


class _Stderr:
    def write(self, line: str) -> None:
        # A full disk must not make logging fail the work that is being logged.
        with suppress(OSError):
            os.write(2, f"{line}\n".encode(errors="replace"))

    debug = info = warning = error = exception = write


def configure(mask: Callable[[str], str]) -> None:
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

    def masked(_: object, __: str, entry: EventDict) -> EventDict:
        return {key: mask(text) if isinstance(text, str) else text for key, text in entry.items()}

    formatter = structlog.stdlib.ProcessorFormatter(
        foreign_pre_chain=shared,
        processors=[
            structlog.stdlib.ProcessorFormatter.remove_processors_meta,
            masked,
            render,
        ],
    )
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    # Our own lines skip the logging module, which would triple their cost.
    structlog.configure(
        processors=[*shared, masked, render],
        logger_factory=lambda *_: _Stderr(),
        cache_logger_on_first_use=True,
    )
