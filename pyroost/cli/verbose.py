"""``-v``: the library's log, on standard error."""

import logging

from pyroost.features.text import literal


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return f"[{record.relativeCreated / 1000:6.3f}] {literal(record.message)}"


def log_to_standard_error() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logger = logging.getLogger("pyroost")
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
