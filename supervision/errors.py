"""Exceptions as they are shown to people and handed to callers."""

from collections.abc import Iterator
from contextlib import contextmanager


class Explained(Exception):
    """Its message is the whole story, so its type's name is left out."""


def describe(error: BaseException) -> str:
    """One line that names the cause."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    text = " ".join(str(error).split())[:1000]
    if isinstance(error, Explained):
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


@contextmanager
def ungrouped() -> Iterator[None]:
    """Let a lone exception out of a nursery as itself: the nursery is not the caller's affair."""
    try:
        yield
    except BaseExceptionGroup as group:
        if len(group.exceptions) > 1:
            raise
        lone = group.exceptions[0]
    else:
        return
    context = lone.__context__
    try:
        raise lone
    finally:
        lone.__context__ = context
        del lone, context  # the traceback holds this frame
