"""Work without the daemon. Trio is imported late, while the fork server is starting."""

import gc
from collections.abc import Awaitable, Callable
from contextlib import suppress

from pyroost.actors.early_start import start_early
from pyroost.cli.output import ERROR, INCOMPLETE, USAGE, CommandError
from pyroost.cli.waiting import Waiting
from pyroost.supervision.processes import interrupts
from pyroost.supervision.processes.fork_server import ForkServer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    from pyroost.actors.caller import Caller
    from pyroost.actors.runtime import Runtime
    from pyroost.supervision.deadlines import Deadline

    T = TypeVar("T")


def run_with_runtime(
    work: "Callable[[Runtime], Awaitable[T]]",
    *,
    lasting: bool = False,
    early: ForkServer | None = None,
) -> "T":
    """Run ``work`` on a runtime of this process's own. Its errors become ``CommandError``.

    Ctrl-C cancels it, and is raised as ``KeyboardInterrupt`` once all its work has ended.
    """
    early = early or start_early(lasting=lasting)
    gc.disable()  # importing makes many objects and no garbage
    import trio

    from pyroost.actors.reports import DeadlineExceeded, PyroostError, UsageError
    from pyroost.actors.runtime import open_runtime

    if lasting:
        gc.freeze()
        gc.enable()

    scope = trio.CancelScope()
    interrupted = False

    def on_interrupt() -> None:
        nonlocal interrupted
        interrupted = True
        with suppress(RuntimeError):  # Trio has not begun, or has finished
            trio.lowlevel.current_trio_token().run_sync_soon(scope.cancel)

    async def main() -> "T":
        with scope:
            if interrupted:
                scope.cancel()
            async with open_runtime(early=early, lasting=lasting) as runtime:
                return await work(runtime)
        raise KeyboardInterrupt

    try:
        with interrupts.HandledBy(on_interrupt):
            return trio.run(main)
    except PyroostError as error:
        status = {UsageError: USAGE, DeadlineExceeded: INCOMPLETE}.get(type(error), ERROR)
        raise CommandError(str(error), status) from None
    finally:
        if interrupted:  # even if the work was too far on to notice
            raise KeyboardInterrupt


def run_as_caller(
    work: "Callable[[Caller, Deadline], Awaitable[T]]",
    fields: "dict[str, Any]",
    *,
    lasting: bool = False,
    early: ForkServer | None = None,
) -> "T":
    """Run ``work`` for the caller that these fields of ``Params`` describe.

    Every worker has ended by the time this returns.
    """

    async def open_and_work(runtime: "Runtime") -> "T":
        from pyroost.actors.caller import open_caller, starting_now
        from pyroost.features.requests import Params

        params = Params.among(fields)
        deadline = starting_now(params.deadline)
        return await work(await open_caller(runtime, params.invocation(), deadline), deadline)

    return run_with_runtime(open_and_work, lasting=lasting, early=early)


def run_tidily(
    work: "Callable[[Caller, Deadline], Awaitable[T]]", fields: "dict[str, Any]", *, spares: int = 0
) -> "T":
    """As ``run_as_caller``, but on SIGTERM or SIGHUP it undoes its change, and only then dies."""
    import signal

    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    fatal = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    received: list[int] = []

    async def cancellable(caller: "Caller", deadline: "Deadline") -> "T":
        import trio

        def on_signal(number: int, _: object) -> None:
            received.append(number)
            signal.signal(number, signal.SIG_DFL)  # a second one ends it at once
            token.run_sync_soon(scope.cancel)

        token, scope = trio.lowlevel.current_trio_token(), trio.CancelScope()
        for number in fatal:
            signal.signal(number, on_signal)
        try:
            with scope:
                return await work(caller, deadline)
            raise CommandError("it was told to end")
        finally:
            for number in fatal:
                signal.signal(number, signal.SIG_DFL)

    try:
        return run_as_caller(cancellable, fields, early=start_early(spares=spares))
    finally:
        if received:
            signal.raise_signal(received[0])


def answer_locally(name: str, fields: "dict[str, Any]") -> "Any":
    async def work(caller: "Caller", deadline: "Deadline") -> object:
        import msgspec

        from pyroost.features.methods import method_named

        method = method_named(name)
        params = msgspec.convert(fields, method.params)
        return await method.answer(caller, params, deadline, waiting.on_progress)

    with Waiting() as waiting:
        return run_as_caller(work, fields)
