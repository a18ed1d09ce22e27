"""Remember a search in pieces, so that a change costs only the piece that it falls in.

A *piece* is some steps of a search, such as those for ten projects, done by a reader of their own.
That reader begins with nothing, so its fingerprint is all that those steps rest on.

- A scan uses a piece only once it has checked that fingerprint, and asked its own caller again
  whatever the piece asked of the first: a variable, say, or where uv is. So callers share a piece
  however else they differ.
- A piece is kept only if it has nothing to say but its results. One that met a blocked path, a
  probe that may change its mind, or anything worth a notice, is done again by every scan.
- A piece is true whatever becomes of the scan that made it, so it outlives one that ran out of
  time. It is only a cache in the worker: a record reaches a collection by the commit alone.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.fingerprint import Fingerprint
from pyroost.locators.disk.reader import active_reader
from pyroost.locators.disk.syscalls import Listing

T = TypeVar("T")
Item = TypeVar("Item", bound=Hashable)

Question = tuple[Callable[..., Any], tuple[Hashable, ...]]
"""A function, and the arguments that come before its context."""
Step = tuple[str, Question]
"""A question, with the scope that it was asked in."""

MAX_PATHS = 100_000
"""In all the pieces that a worker keeps. Each path takes under 1 kB, its results included."""
PATHS_PER_PIECE = 1000
OPEN_PIECES = 32
"""Each piece reads again what all need, such as a tool's settings. So they must not be tiny."""


class Piece:
    """The results of some steps, and all that they rest on."""

    def __init__(self, fingerprint: Fingerprint) -> None:
        self.fingerprint = fingerprint
        self.results: dict[Step, Any] = {}
        self.asked: dict[Question, object] = {}
        """What the steps asked of their caller, with the answers."""
        self.listings: Mapping[str, Listing] = {}
        """By which a scan can tell that a folder was renamed meanwhile."""

    def size(self) -> int:
        """In paths. A name in a listing takes far less room than one."""
        return len(self.fingerprint.signatures) + sum(map(len, self.listings.values())) // 8


class Summary(NamedTuple):
    """What came of all the steps of one scope. While their pieces hold, none need be asked for."""

    start: object
    """What the search began with."""
    result: Any
    pieces: set[Piece]


class Pieces:
    """The pieces that a worker keeps between scans. The least recently used make room."""

    def __init__(self, limit: int = MAX_PATHS) -> None:
        self.limit = limit
        self.by_step: dict[Step, Piece] = {}
        self.summaries: dict[str, Summary] = {}
        self._sizes: dict[Piece, int] = {}
        self._mounts: int | None = None

    def note_mounts(self, checksum: int) -> None:
        """Call this before a scan reads anything. A remount changes no file's status."""
        if checksum != self._mounts:
            self._mounts, self.by_step, self.summaries, self._sizes = checksum, {}, {}, {}

    def size(self) -> int:
        return sum(self._sizes.values())

    def keep(self, piece: Piece) -> None:
        self._sizes[piece] = piece.size()
        self.by_step.update(dict.fromkeys(piece.results, piece))
        while self.size() > self.limit:
            self.drop(next(iter(self._sizes)))

    def summarise(self, scope: str, summary: Summary) -> None:
        if summary.pieces and summary.pieces <= self._sizes.keys():
            self.summaries[scope] = summary

    def use(self, piece: Piece) -> None:
        self._sizes[piece] = self._sizes.pop(piece)

    def drop(self, piece: Piece) -> None:
        del self._sizes[piece]
        for step in piece.results:
            self.summaries.pop(step[0], None)
            if self.by_step.get(step) is piece:
                del self.by_step[step]


kept_pieces: ContextVar[Pieces | None] = ContextVar("kept_pieces", default=None)
"""Those that the errand in progress may use. There are none in a host that asks only once."""


def in_pieces(
    step: Callable[[Item, Context], T], items: Sequence[Item], context: Context
) -> list[T]:
    """Return ``step(item, context)`` for each item, done again only where something has changed.

    It is for an errand that asks the same of many projects. The results must never be changed.
    """
    pieces = kept_pieces.get()
    if pieces is None:
        return [step(item, context) for item in items]
    recall, scope = Recall(pieces, context), step.__qualname__
    results = [recall.answer(scope, "", (step, (item,))) for item in items]
    recall.finish()
    return results


class Recall:
    """Does the steps of one pass, from the pieces where it can. ``finish`` must follow the last."""

    def __init__(self, pieces: Pieces, context: Context) -> None:
        self._pieces = pieces
        self._context = context
        self._setting = repr(replace(context, variables={}, path=(), workspaces=()))
        self._scopes: dict[str, str] = {}
        self._checked: set[Piece] = set()
        self._used: defaultdict[str, set[Piece]] = defaultdict(set)
        self._summed_up: list[str] = []
        self._borrowers: set[str] = set()
        """Scopes that took a result from another's piece, and so have no summary of their own."""
        self._read_ahead: set[Piece] = set()
        self._open: dict[tuple[str, int], _Draft] = {}

    def read_ahead(self, scope: str, question: Question) -> None:
        """Make the reads that ``answer`` is going to. For ``overlapped``, so in another thread."""
        function, arguments = question
        piece = self._pieces.by_step.get((self._setting + scope, question))
        if piece is None:
            function(*arguments, self._context)
        elif piece not in self._checked and piece not in self._read_ahead:
            self._read_ahead.add(piece)
            self._context.disk.finds_unchanged(piece.fingerprint)

    def answer(self, scope: str, family: str, question: Question) -> Any:
        """Return ``function(*arguments, context)``, which must be plain data, and never changed.

        No piece spans two scopes, so one caller never checks another's folders. Steps of one
        ``family`` read much the same paths, and are kept together.
        """
        scope = self._scopes.get(scope) or self._scopes.setdefault(scope, self._setting + scope)
        step = (scope, question)
        piece = self._pieces.by_step.get(step)
        if piece is not None and (piece in self._checked or self._adopt(piece)):
            self._used[scope].add(piece)
            return piece.results[step]
        for other in self._summed_up:  # as a root has, for a project that lies in it
            if (piece := self._pieces.by_step.get((other, question))) and piece in self._checked:
                self._borrowers.add(scope)
                return piece.results[other, question]
        slot = (scope, hash(family) % OPEN_PIECES)
        draft = self._open.get(slot) or self._open.setdefault(slot, _Draft(self._context))
        self._used[scope].add(draft.piece)
        result = draft.do(step)
        if len(draft.piece.fingerprint.signatures) >= PATHS_PER_PIECE:
            self._close(self._open.pop(slot))
        return result

    def finish(self) -> None:
        while self._open:
            self._close(self._open.popitem()[1])

    def summarise(self, scope: str, start: object, result: object) -> None:
        """After ``finish``, note what came of a search that took every step of its scope."""
        scope = self._setting + scope
        if scope not in self._borrowers:
            self._pieces.summarise(scope, Summary(start, result, self._used[scope]))

    def summary(self, scope: str, start: object) -> Any:
        """The result that was noted for that search, if all its pieces hold. Or else ``None``."""
        disk, summary = self._context.disk, self._pieces.summaries.get(self._setting + scope)
        if summary is None or summary.start != start:
            return None
        for piece in summary.pieces:
            # Step by step, the checks overlap, and what is shallow is found in time.
            if disk.reads.is_slow or disk.out_of_time or not self._adopt(piece):
                return None
        self._summed_up.append(self._setting + scope)
        return summary.result

    def _adopt(self, piece: Piece) -> bool:
        disk = self._context.disk
        if not (disk.finds_unchanged(piece.fingerprint) and self._suits_caller(piece)):
            self._pieces.drop(piece)
            return False
        disk.rest_on(piece.fingerprint, piece.listings)
        self._pieces.use(piece)
        self._checked.add(piece)
        return True

    def _suits_caller(self, piece: Piece) -> bool:
        return all(
            self._context.cached(function, *arguments) == answer
            for (function, arguments), answer in piece.asked.items()
        )

    def _close(self, draft: "_Draft") -> None:
        piece, listings = draft.piece, draft.reader.listings
        self._context.disk.rest_on(piece.fingerprint, listings)
        if draft.may_be_kept:
            piece.fingerprint.workspaces = None  # the stand-in, which holds on to the whole scan
            piece.listings = {
                folder: {name: kind for name, kind in names.items() if kind != "file"}
                for folder, names in listings.items()
            }
            self._checked.add(piece)
            self._pieces.keep(piece)


class _Draft:
    """A piece in the making, with its reader, and a context that notes what it is asked."""

    def __init__(self, context: Context) -> None:
        self._caller = context
        self._scan = context.disk
        self.reader = self._scan.for_piece(self._ask_caller)
        self.piece = Piece(self.reader.fingerprint)
        self._met_a_blocked_path = False
        stand_ins: dict[str, Any] = {
            "variables": _Variables(self._ask),
            "path": _Folders(self._ask, _path),
            "workspaces": _Folders(self._ask, _workspaces),
        }
        self._context = replace(context, **stand_ins)

    @property
    def may_be_kept(self) -> bool:
        fingerprint = self.piece.fingerprint
        in_doubt = self._met_a_blocked_path or fingerprint.provisional or self.reader.has_news
        return fingerprint.reliable and not in_doubt

    def do(self, step: Step) -> Any:
        (function, arguments), refusals = step[1], self._scan.calls.refusals
        active_reader.set(self.reader)
        try:
            self.piece.results[step] = function(*arguments, self._context)
        finally:
            active_reader.set(self._scan)
        self._met_a_blocked_path |= self._scan.calls.refusals != refusals
        if self.reader.has_news:  # at once, so that their order does not depend on the pieces
            self._scan.take_news_from(self.reader)
        return self.piece.results[step]

    def _ask_caller(self, question: Question, context: Context) -> Any:
        function, arguments = question
        if context is not self._context:  # one that a tool has altered is not the caller's
            return context.cached(function, *arguments)
        return self._ask(function, *arguments)

    def _ask(self, function: Callable[..., object], *arguments: Hashable) -> Any:
        """The scan's own reader finds the answer, so the piece rests on nothing but that."""
        if (function, arguments) not in self.piece.asked:
            token = active_reader.set(self._scan)
            try:
                self.piece.asked[function, arguments] = self._caller.cached(function, *arguments)
            finally:
                active_reader.reset(token)
        return self.piece.asked[function, arguments]


class _Variables(Mapping[str, str]):
    """Stands in for the caller's variables, and asks for each as it is wanted."""

    def __init__(self, ask: Callable[..., Any]) -> None:
        self._ask = ask

    def __getitem__(self, name: str) -> str:
        value: str | None = self._ask(_variable, name)
        if value is None:
            raise KeyError(name)
        return value

    def __iter__(self) -> Iterator[str]:
        yield from self._ask(_variable_names)

    def __len__(self) -> int:
        return len(self._ask(_variable_names))

    def __or__(self, other: Mapping[str, str]) -> dict[str, str]:
        return {**self, **other}


class _Folders(Sequence[str]):
    """Stands in for the caller's PATH or workspaces, and asks for them only if they are wanted."""

    def __init__(self, ask: Callable[..., Any], which: Callable[[Context], object]) -> None:
        self._ask = ask
        self._which = which

    def __getitem__(self, index: Any) -> Any:
        return self._ask(self._which)[index]

    def __len__(self) -> int:
        return len(self._ask(self._which))


def _variable(name: str, context: Context) -> str | None:
    return context.variables.get(name)


def _variable_names(context: Context) -> tuple[str, ...]:
    return tuple(context.variables)


def _path(context: Context) -> tuple[str, ...]:
    return context.path


def _workspaces(context: Context) -> tuple[str, ...]:
    context.disk.depends_on_workspaces(context.workspaces)
    return context.workspaces
