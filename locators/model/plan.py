"""A change to one environment, as data.

The dry run, the remedy in ``doctor`` and the real run are the same plan. Its steps are taken
in order, all or none: a step that names a path also says how that path is put back.

``Run`` and ``Call`` have no undo of their own. So an earlier ``Create``, ``Replace`` or
``Update`` must name each path that they write to.

What the steps of an environment's change displace goes to the trash, from which a later plan
can put it back.
"""

import shlex
from collections.abc import Callable
from typing import Any, Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from pyroost.locators.model.credentials import scrubbed
from pyroost.locators.model.receipt import Receipt
from pyroost.locators.model.record import Environment

Action = Literal["remove", "restore", "repair", "sync", "undo", "empty", "use", "build", "prune"]
Status = Literal["planned", "done", "refused", "failed", "interrupted"]

ASIDE = ".pyroost-"
"""How a hidden name begins, under which the old waits or the new is prepared. No listing has it."""


class _Step(Struct, frozen=True, tag_field="step", tag=str.lower):
    """One thing that a plan does. In JSON, ``step`` holds its class's name in lower case."""


class Remove(_Step, frozen=True):
    """Take a folder, file or link away."""

    path: str

    def __str__(self) -> str:
        return f"remove {self.path}"


class Create(_Step, frozen=True):
    """Later steps make ``path``, which must not exist. Its parents are made here."""

    path: str

    def __str__(self) -> str:
        return f"create {self.path}"


class Replace(_Step, frozen=True):
    """Later steps make ``path`` anew. What is there is first taken away."""

    path: str

    def __str__(self) -> str:
        return f"replace {self.path}"


class Update(_Step, frozen=True):
    """Later steps change or make ``path`` in place. A snapshot of it is taken first."""

    path: str

    def __str__(self) -> str:
        return f"update {self.path}"


class Write(_Step, frozen=True):
    """Put a file at ``path``, in place of any file or link. The text is written as UTF-8."""

    path: str
    text: str
    mode: int | None = None
    """By default, that of the file which it replaces."""

    def __str__(self) -> str:
        return f"write {self.path}"


class Link(_Step, frozen=True):
    """Put a symbolic link at ``path``, in place of any file or link."""

    path: str
    target: str

    def __str__(self) -> str:
        return f"link {self.path} to {self.target}"


class PutBack(_Step, frozen=True):
    """Move what the trash keeps at ``source`` to ``path``, in place of whatever is there."""

    path: str
    source: str

    def __str__(self) -> str:
        return f"put back {self.path}"


class Unregister(_Step, frozen=True):
    """Take an entry out of a list that a tool keeps for all its environments.

    Others write to that file too, so no old copy of it is ever put back. It is edited as it
    then is, once every other step has succeeded.
    """

    path: str
    entry: str
    form: Literal["line", "table"] = "line"
    """A line of a text file, or a table of a TOML file."""

    def __str__(self) -> str:
        return f"take {self.entry} out of {self.path}"


class Register(_Step, frozen=True):
    """Put back what an ``Unregister`` took out, once every other step has succeeded."""

    path: str
    entry: str
    form: Literal["line", "table"]
    before: str
    """The file's text when it still had the entry."""

    def __str__(self) -> str:
        return f"put {self.entry} back in {self.path}"


class Empty(_Step, frozen=True):
    """Empty these items of the trash, and the one that this plan makes. The user's files stay."""

    items: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "empty it from the trash, keeping its receipt and your own files"


class Delete(_Step, frozen=True):
    """Delete files of the trash or receipts for good, once every other step has succeeded."""

    description: str
    paths: tuple[str, ...]

    def __str__(self) -> str:
        return self.description


class Run(_Step, frozen=True):
    """Run a program, with no shell and no input. Any exit status but 0 fails the plan."""

    command: tuple[str, ...]
    folder: str | None = None
    """By default, the root of the file system, which is nobody's project."""
    variables: dict[str, str | None] = {}
    """Laid over the caller's own. ``None`` unsets one."""
    advice: str | None = None
    """What to tell the user if it fails."""

    def __str__(self) -> str:
        settings = [f"{k}={shlex.quote(v)}" for k, v in self.variables.items() if v is not None]
        place = f" in {self.folder}" if self.folder else ""
        return scrubbed(f"run `{' '.join([*settings, shlex.join(self.command)])}`{place}")


class Call(_Step, frozen=True):
    """Call ``function(context, *arguments)``, for what no other step can say or check.

    As with an errand, its annotations say how the arguments travel, and it can read through
    ``context.disk``. Unlike one, it is called once. ``BadInput`` or ``OSError`` fails the plan.
    """

    description: str
    function: str
    arguments: tuple[Any, ...] = ()
    is_notable: bool = False
    """Even a short plan shows it, since it says what will be fetched."""

    @classmethod
    def of(cls, description: str, function: Callable[..., None], *arguments: object) -> Self:
        return cls(description, f"{function.__module__}:{function.__qualname__}", arguments)

    def __str__(self) -> str:
        return scrubbed(self.description)


PathStep = Remove | Create | Replace | Update | Write | Link | PutBack
"""The steps whose paths the journal puts back."""
Step = PathStep | Unregister | Register | Empty | Delete | Run | Call


class Refusal(Struct, frozen=True):
    """A reason not to apply a plan. Programs read ``code``; people read ``message``."""

    code: str
    message: str
    forceable: bool = False
    """Whether ``--force`` overrides it."""


class Plan(Struct, frozen=True, kw_only=True):
    """What would be done to one prefix. Making a plan changes nothing."""

    action: Action
    prefix: str
    """A real path. No two changes to it run at once."""
    why: str | None = None
    """Why it was chosen, if the user did not name it."""
    steps: tuple[Step, ...] = ()
    refusals: tuple[Refusal, ...] = ()
    """With any of these, it is not applied."""
    warnings: tuple[str, ...] = ()
    """What the user should know before agreeing."""
    bytes: int = 0
    """The disk space that it frees, at the latest when the trash is emptied."""
    environment: Environment | None = None
    receipt: Receipt | None = None
    """Of what is at the prefix now. It is stored if that goes to the trash."""
    fingerprint: dict[str, str] = {}
    """The state of each path that it touches or relies on. If one has changed, it is refused."""
    lock_beside: bool = False
    """Keep its lock beside the prefix, as every user of the script cache does."""
    needs_idle: bool = False
    """Refuse it if, by the time it is applied, a process is using the prefix."""
    needs_consent: bool = True
    """Whether to ask first. A sync that removes nothing is what the user asked for."""
    is_cache: bool = False
    """What it removes is made again when it is needed, and so does not go to the trash."""
    parts: tuple["Plan", ...] = ()
    """If it sums up the plans of several prefixes: those, which are applied in its place."""

    @property
    def path_steps(self) -> list[PathStep]:
        return [step for step in self.steps if isinstance(step, PathStep)]

    @property
    def uses_trash(self) -> bool:
        """Whether what it displaces is kept."""
        return self.action in ("remove", "repair", "sync", "restore", "undo") and not self.is_cache

    def adding(self, *steps: Step) -> Self:
        return replace(self, steps=(*self.steps, *steps))

    def refusing(self, code: str, message: str, *, forceable: bool = False) -> Self:
        return replace(self, refusals=(*self.refusals, Refusal(code, message, forceable)))

    def warning(self, *messages: str) -> Self:
        return replace(self, warnings=(*self.warnings, *messages))

    def forced(self) -> Self:
        """The same plan, with the refusals that a user may override turned into warnings."""
        overridden = [each.message for each in self.refusals if each.forceable]
        standing = tuple(each for each in self.refusals if not each.forceable)
        warnings = (*self.warnings, *overridden)
        parts = tuple(part.forced() for part in self.parts)
        return replace(self, refusals=standing, warnings=warnings, needs_idle=False, parts=parts)


class Result(Struct, frozen=True):
    """What became of a plan. Unless it is ``done``, the environment is as it was."""

    action: Action
    prefix: str
    status: Status
    reason: str | None = None
    code: str | None = None
    """The reason, for programs."""
    steps: tuple[str, ...] = ()
    bytes: int = 0
    """The disk space that comes back: at once, or with ``kept_until`` when the trash is emptied."""
    warnings: tuple[str, ...] = ()
    kept_until: str | None = None
    """Until when the trash keeps what it displaced, in ISO 8601."""

    @classmethod
    def of(
        cls, plan: Plan, status: Status, reason: str | None = None, code: str | None = None
    ) -> Self:
        freed = plan.bytes if status in ("planned", "done") else 0
        steps = tuple(str(step) for step in plan.steps)
        reason = reason or plan.why
        return cls(plan.action, plan.prefix, status, reason, code, steps, freed, plan.warnings)

    @classmethod
    def unapplied(cls, plan: Plan) -> Self:
        """``planned``, or ``refused`` with every reason and the code of the gravest."""
        if not plan.refusals:
            return cls.of(plan, "planned")
        refusals = sorted(plan.refusals, key=lambda each: each.forceable)
        reason = "; ".join(each.message for each in refusals)
        return cls(plan.action, plan.prefix, "refused", reason, refusals[0].code)
