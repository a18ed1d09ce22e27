"""Write docs/reference/signatures.md: ``python -m tests.manual.signatures``."""

import inspect
import re
import textwrap
import typing
from pathlib import Path

import pyroost
import pyroost.steps
import pyroost.testing

PAGE = Path(__file__).parents[2] / "docs/reference/signatures.md"
HEAD = """\
# Signatures

Every public function and class, with its arguments and fields. [The Python API](api.md) says how to
use them. A class with fields is a frozen msgspec struct. `StrPath` is `str | os.PathLike[str]`, and
a `Step` is one of [these](#pyrooststeps) or a private one. `python -m tests.manual.signatures`
writes this page.
"""
MEANINGS = {
    "Calls": ("api.md", "discover which resolve packages to_json open_roost Roost"),
    "Errors": ("api.md#with-trio", "PyroostError DeadlineExceeded"),
    "Records and reports": (
        "commands.md#the-report",
        "Environment Problem Tool Report ManagerReport Match Orphan Progress",
    ),
    "Choices": ("choosing.md", "Selection Considered"),
    "Activation": ("running.md#activate", "Activation"),
    "Audits": ("audit.md#from-a-program", "audit Audit AuditFinding Unchecked Database"),
    "Packages": ("inventory.md", "Package PackageReport PackageDiff ChangedPackage"),
    "Plans": ("changing.md#from-python", "Plan Refusal Result"),
    "Changes": ("api.md#changes", "Change Snapshot Added Removed Selected Resync"),
    "Statistics": ("api.md#with-trio", "Statistics ManagerStatistics StageStatistics"),
    "Plug-ins": ("managers.md", "Manager Context Claim Preference Cancelled"),
}
"""By heading: the page that explains these names, and the names."""
PUBLIC_MEMBERS = {
    "Plan": "action prefix environment steps bytes warnings refusals adding warning refusing",
    "Context": "home path workspaces disk variable identify",
}
"""For a class that has private members without an underscore."""


def type_text(annotation):
    if isinstance(annotation, str):
        return annotation
    text = annotation.__name__ if type(annotation) is type else str(annotation)
    text = re.sub(r"<class '([\w.]+)'>|ForwardRef\('(\w+)'\)", r"\1\2", text)
    text = re.sub(r"\b(?:\w+\.)+(?=\w)", "", text).replace("NoneType", "None")
    text = re.sub(r"Remove \| Create [\w |]+\w", "Step", text)
    return text.replace("str | PathLike[str]", "StrPath")


def function_text(function, name):
    signature = inspect.signature(function)
    words, starred = [], False
    for each in signature.parameters.values():
        if each.kind is each.KEYWORD_ONLY and not starred:
            words.append("*")
        starred |= each.kind in (each.KEYWORD_ONLY, each.VAR_POSITIONAL)
        word = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "") + each.name
        if each.annotation is not each.empty:
            word += f": {type_text(each.annotation)}"
        words.append(word if each.default is each.empty else f"{word} = {each.default!r}")
    result = type_text(signature.return_annotation)
    if inspect.isasyncgenfunction(inspect.unwrap(function)):
        result = result.replace("AsyncIterator", "AsyncContextManager", 1)
    start = f"{'async ' if inspect.iscoroutinefunction(function) else ''}def {name}("
    line = f"{start}{', '.join(words)}) -> {result}"
    if len(line) <= 92:
        return line
    return "\n".join([start, *(f"    {word}," for word in words), f") -> {result}"])


def class_text(cls, name):
    errors = [each.__name__ for each in cls.__bases__ if issubclass(each, BaseException)]
    bases = ["Exception"] if cls is pyroost.PyroostError else errors
    members = {
        field: f"{field}: {type_text(annotation)}"
        for field, annotation in typing.get_type_hints(cls).items()
    }
    for member, value in vars(cls).items():
        if isinstance(value, property):
            members[member] = f"{member}: {type_text(value.fget.__annotations__['return'])}"
        elif inspect.isfunction(value) and not member.startswith("_"):
            members[member] = function_text(value, member)
    if cls is pyroost.PyroostError:
        members["code"] = "code: str"
    public = PUBLIC_MEMBERS.get(name, " ".join(members)).split()
    body = "\n".join(members[each] for each in public if not each.startswith("_")) or "..."
    title = f"{name}({', '.join(bases)})" if bases else name
    return f"class {title}:\n{textwrap.indent(body, '    ')}"


def entry(module, name):
    value = getattr(module, name)
    if isinstance(value, type):
        return class_text(value, name)
    return (
        function_text(value, name) if inspect.isfunction(value) else f"{name} = {type_text(value)}"
    )


def section(heading, page, module, names):
    entries = "\n\n".join(entry(module, name) for name in names)
    link = f"[{page.partition('#')[0]}]({page})"
    return f"\n## {heading}\n\nExplained in {link}.\n\n```python\n{entries}\n```\n"


def page():
    assert sorted(" ".join(names for _, names in MEANINGS.values()).split()) == sorted(
        pyroost.__all__
    )
    text = HEAD
    for heading, (where, names) in MEANINGS.items():
        text += section(heading, where, pyroost, names.split())
    text += section(
        "pyroost.steps", "changing.md#in-a-plug-in", pyroost.steps, pyroost.steps.__all__
    )
    text += section("pyroost.testing", "managers.md", pyroost.testing, pyroost.testing.__all__)
    return text + (
        "\n## pyroost.aio\n\nIts `open_roost` and `Roost` have the signatures of those "
        "[above](#calls). See [embedding](embedding.md#under-asyncio).\n"
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
