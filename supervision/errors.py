"""Exceptions as they are shown to people."""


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
