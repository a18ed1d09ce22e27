"""The last steps of a repair or a restore. If they fail, all the others are undone."""

from collections.abc import Iterator

from pyroost.locators.disk.context import Context
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import Call, Run, Step
from pyroost.locators.model.receipt import SavedPackage
from pyroost.locators.packages.installed import read_packages
from pyroost.locators.packages.remaking import UNSET
from pyroost.tasks.repair.bases import Series

_BESIDE_THE_POINT = ("not-run", "broken-scripts")


def checking_steps(
    prefix: str,
    python: str | None,
    wanted: Series | None,
    packages: tuple[SavedPackage, ...] = (),
    *,
    as_it_was: bool = False,
) -> Iterator[Step]:
    """``python`` is started without ``site``, so that no package's code is run.

    What is put back ``as_it_was`` may have the problem that it had.
    """
    if python:
        yield Run((python, "-E", "-S", "-B", "-c", "pass"), variables=UNSET)
    what = [str(wanted)] if wanted else []
    what += ["the same packages"] if packages else []
    description = f"check that it has {' and '.join(what) or 'no problem'}"
    yield Call.of(description, check_environment, prefix, wanted, packages, as_it_was)


def check_environment(
    context: Context,
    prefix: str,
    wanted: Series | None,
    packages: tuple[SavedPackage, ...],
    as_it_was: bool,
) -> None:
    record = context.identify(prefix)
    if record is None or record.prefix != prefix:
        raise BadInput(f"no environment was made at {prefix}", "check-failed")
    tolerated = _BESIDE_THE_POINT if wanted else ("no-python",)
    if record.problem and record.problem.code not in tolerated and not as_it_was:
        raise BadInput(f"it would still not work: {record.problem.message}", "check-failed")
    if wanted and not wanted.includes(record):
        raise BadInput(f"it would have Python {record.version}, not {wanted}", "check-failed")
    installed = read_packages(record, context, inherited=False).packages if packages else ()
    versions = {(each.source, each.name): each.version for each in installed}
    faults = []
    for package in packages:
        version = versions.get((package.source, package.name))
        if version is None:
            faults.append(f"{package.name} would be missing")
        elif package.version not in (version, "") and not package.editable:  # which may move on
            faults.append(f"{package.name} would be {version}, not {package.version}")
    if faults:
        raise BadInput("; ".join(faults), "check-failed")
