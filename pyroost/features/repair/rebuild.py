"""Plan to make an environment again at its own path, from its receipt and what was kept of it.

The order is fixed. If its Python is to change, an empty environment is made. conda's packages
are installed, and the kept files put back. The other packages are then fetched, compared and
admitted, a batch at a time, and the whole is checked. docs/reference/reinstalling.md says why.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from pyroost.features.repair import assembling
from pyroost.features.repair.assembling import Assembly
from pyroost.features.repair.bases import Series, config_text, is_for_another_machine, rebased
from pyroost.features.repair.installers import (
    Batch,
    Builds,
    Installer,
    bundled_wheels,
    installing_steps,
    with_records_from,
)
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import find_tool
from pyroost.locators.layouts.interpreters import prefix_of
from pyroost.locators.layouts.locator import locator_of
from pyroost.locators.layouts.pyvenv import CONFIG
from pyroost.locators.model.credentials import scrubbed, without_credentials
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import Call, Plan, Run, Step, Write
from pyroost.locators.model.receipt import Receipt, SavedPackage
from pyroost.locators.model.record import SEEDS, Environment, Tool, is_within
from pyroost.locators.model.versions import version_key
from pyroost.locators.packages.files import FileList, file_lists, is_pure, wheel_tags
from pyroost.locators.packages.indexes import sources_of
from pyroost.locators.packages.installed import read_packages
from pyroost.locators.packages.keeping import from_an_index
from pyroost.locators.packages.reinstall import (
    UNSET,
    former_place,
    obstacle_to,
    python_in,
    staging_folder,
    usable_uv,
)

_BESIDE_THE_POINT = ("not-run", "broken-scripts")
_PINNED_SOURCE = re.compile(r"file:|[a-z]+\+.+@[0-9a-f]{40}|.+#sha\d+=")
"""The user's own files, or a source that a commit or a hash vouches for."""
_OLDEST_PIP = (9,)
_OLDEST_FOR_VIRTUALENV = (3, 10)


def rebuilding(
    draft: Plan,
    receipt: Receipt,
    base: Environment | None,
    context: Context,
    kept: str | None = None,
) -> Plan:
    """Add to a plan that has made room at the prefix. Only a virtual environment has a ``base``.

    ``kept`` holds the old files, and is only read. A repair's are those that it replaces.
    """
    tree = kept or (receipt.prefix if draft.action == "repair" else None)
    tree = tree and context.disk.real(tree)
    return replace(_Rebuild(draft, receipt, base, tree, context).plan(), receipt=draft.receipt)


def with_tools_part(draft: Plan, context: Context) -> Plan:
    """Let the tool that made the environment add its own steps and refusals."""
    assert draft.environment
    part = locator_of(draft.environment.kind, context).upkeep.plan_repair
    return part(draft, context) if part else draft


class _Rebuild:
    """Works out the steps of one rebuild, and collects its refusals and warnings in the plan."""

    def __init__(
        self,
        draft: Plan,
        receipt: Receipt,
        base: Environment | None,
        tree: str | None,
        context: Context,
    ) -> None:
        self._base, self._tree, self._context = base, tree, context
        self._prefix = receipt.prefix
        self._whole: set[str] = set()
        self._records = with_records_from(tree, receipt, context).files if tree else receipt.files
        # The steps carry it, and a plan holds no credentials.
        files = {path: scrubbed(text) for path, text in receipt.files.items()}
        self._receipt = replace(receipt, files=files)
        self._plan = replace(draft, environment=_to_be(receipt, base))
        self._python = python_in(self._plan, context)
        self._had = Series.of(receipt)
        self._wanted = Series.of(base) if base else self._had
        self._lists = file_lists(tree, context) if tree else []
        self._same_wheels = self._had == self._wanted and not any(
            base and is_for_another_machine(wheel_tags(each, context), base) for each in self._lists
        )
        self._as_it_was = (
            draft.action != "repair" and self._same_wheels and self._keeps_its_python()
        )
        self._former = former_place(tree, context) if base and tree == receipt.prefix else None

    def plan(self) -> Plan:
        receipt, prefix, base = self._receipt, self._prefix, self._base
        is_conda = any(each.source == "conda" for each in receipt.packages)
        if not (base or self._tree or is_conda):
            how = f"install Python {receipt.version} again with {receipt.tool or 'its installer'}"
            return self._plan.refusing("installation", f"it was a Python itself: {how}")
        if self._tree is None:
            self._plan = self._plan.warning("its files were not kept, so nothing can be compared")
        wanted, remade = self._packages()
        self._whole = {each.name for each in remade}
        installing, writing = self._tools_steps(wanted)
        libraries = [each.library if each else "" for each in (self._had, self._wanted)]
        assembly = Assembly(
            receipt=receipt,
            tree=self._tree,
            as_it_was=self._as_it_was,
            same_wheels=self._same_wheels,
            remade=remade,
            libraries=(libraries[0], libraries[1]),
            former=self._former,
        )
        steps = list(self._empty_venv(base)) if base and not self._as_it_was else []
        steps.append(Call.of("work out what to compare", assembling.prepare, assembly))
        if installing:
            begin = assembling.put_back_conda_packages
            steps += [Call.of("begin a conda environment", begin, prefix), *installing]
        if self._tree:
            description = "put back the files that no index can give"
            steps.append(Call.of(description, assembling.put_back, prefix, receipt.own is not None))
        else:
            steps += [
                Write(os.path.join(prefix, assembly.moved(os.path.relpath(path, prefix))), text)
                for path, text in receipt.files.items()
                if is_within(path, prefix)
            ]
        steps += writing
        steps += self._python_packages([each for each in wanted if each.source == "python"])
        steps.append(Call.of("give the files their modes and owner", assembling.finish, prefix))
        python = self._python if self._wanted and (base or is_conda) else None
        steps += checking_steps(prefix, python, self._wanted, wanted, as_it_was=self._as_it_was)
        return self._plan.adding(*steps)

    def _keeps_its_python(self) -> bool:
        receipt, base, disk = self._receipt, self._base, self._context.disk
        if not (self._tree and base):
            return bool(self._tree)
        program = self._tree + self._python.removeprefix(self._prefix)
        real, wanted = disk.real(program), disk.real(str(base.executable))
        if is_within(real, self._tree) or is_within(real, self._prefix):  # it has a copy
            is_same = disk.real(receipt.base_executable or real) == wanted
            return is_same and disk.own_kind(program) != "missing"
        return real == wanted

    def _packages(self) -> tuple[tuple[SavedPackage, ...], tuple[SavedPackage, ...]]:
        """Those to be installed, and of those, the ones whose old files were kept whole."""
        receipt, tree, context = self._receipt, self._tree, self._context
        indexed = from_an_index(receipt, tree, context) if tree and receipt.own is None else {}
        lists = {(each.is_conda, each.name): each for each in self._lists}
        wanted, remade = [], []
        for package in receipt.packages:
            listing = lists.get((package.source == "conda", package.name))
            obstacle = obstacle_to(package, self._prefix, context)
            is_whole = bool(tree) and not (package.digest or package in indexed)
            gives_way = package.name == "pip" and self._had != self._wanted and not package.url
            if is_whole and not gives_way and self._stays(package, listing, obstacle):
                continue
            if (package.name, package.version) == ("pkg-resources", "0.0.0"):
                continue  # Debian's seed, which no index has
            if obstacle:
                if all(obstacle != refusal.message for refusal in self._plan.refusals):
                    self._plan = self._plan.refusing("not-rebuildable", obstacle, forceable=True)
                continue
            remade += [package] if is_whole else []
            if gives_way:
                warning = f"pip {package.version} gives way to one for the new Python"
                self._plan, package = self._plan.warning(warning), replace(package, version="")
            elif package.editable:
                self._plan = self._plan.warning(
                    f"installing {package.editable} runs its build code"
                )
            elif listing and listing.is_conda:
                package = replace(package, digest=listing.archive_hash)
            wanted.append(package)
        return tuple(wanted), tuple(remade)

    def _stays(self, package: SavedPackage, listing: FileList | None, obstacle: str | None) -> bool:
        """Whether a package that was kept whole is put back as it is."""
        if package.source == "conda":
            return self._as_it_was or obstacle is not None  # it may be what a repair is for
        if package.editable and self._former:
            return False
        if self._same_wheels or listing is None:
            return True
        if wheel_tags(listing, self._context):
            return is_pure(listing, self._context)
        return not any(path.endswith((".so", ".pyd")) for path in listing.files)

    def _tools_steps(self, wanted: tuple[SavedPackage, ...]) -> tuple[list[Step], list[Step]]:
        """The steps of its own tool: those that install conda's packages, and the others."""
        receipt = replace(self._receipt, packages=wanted, files=self._records)
        plan = with_tools_part(replace(self._plan, receipt=receipt), self._context)
        steps = plan.steps[len(self._plan.steps) :]
        self._plan = replace(plan, steps=self._plan.steps)
        installing: list[Step] = []
        others: list[Step] = []
        for step in steps:
            path = step.path if isinstance(step, Write) else ""
            if isinstance(step, Run) or is_within(path, staging_folder(self._prefix)):
                installing.append(step)
            elif not (self._as_it_was and is_within(path, self._prefix)):
                others.append(step)
        return installing, others

    def _python_packages(self, packages: list[SavedPackage]) -> Iterator[Step]:
        receipt, prefix = self._receipt, self._prefix
        bundled = self._bundled()
        offline = {
            each: bundled[key]
            for each in packages
            for key in bundled
            if key[0] == each.name and each.version in ("", key[1]) and not each.url
        }
        # The pip that it had may accept what the bundled one does not, so that comes first.
        seeds = [each for each in packages if each.name == "pip" and not each.editable]
        editables = [each for each in packages if each.editable]
        others = [each for each in packages if each not in (*seeds, *editables)]
        fetched = {each.name for each in packages}
        installer = self._installer(bundled, fetched) if packages else None
        for group in (seeds, others):
            for batch in self._batches(group, offline):
                if installer is None:
                    return
                yield from installing_steps(
                    installer, receipt, batch, assembling.staged_prefix(prefix)
                )
                compare = "compare them with what it had, and " if self._tree else ""
                yield Call.of(f"{compare}move them in", assembling.admit, prefix, batch.packages)
            installer = installer and self._installer(bundled, fetched - {"pip"})
        if installer and editables:
            yield from installing_steps(installer, receipt, Batch(tuple(editables), "freely"), None)
        if installer and self._had != self._wanted:  # another series may need further packages
            present = [
                SavedPackage(each.name, "" if each.editable else each.version)
                for each in receipt.packages
                if each.name in fetched - {*SEEDS}
            ]
            batches = self._batches(present, {})
            indexes = tuple(dict.fromkeys(url for each in batches for url in each.indexes))
            is_exclusive = any(each.is_exclusive for each in batches)
            batch = Batch(tuple(present), "never", indexes, is_exclusive, with_dependencies=True)
            yield from installing_steps(installer, receipt, batch, None) if present else ()

    def _bundled(self) -> dict[tuple[str, str], str]:
        assert self._plan.environment
        if self._base and self._base.executable:
            python = replace(self._base, prefix=prefix_of(self._base.executable))
            return bundled_wheels(python, self._context)
        tree = self._tree or self._prefix
        wheels = bundled_wheels(replace(self._plan.environment, prefix=tree), self._context)
        return {key: self._prefix + path.removeprefix(tree) for key, path in wheels.items()}

    def _installer(
        self, bundled: dict[tuple[str, str], str], missing: set[str]
    ) -> Installer | None:
        """uv, unless it is missing or pip installed them: uv does not read pip's settings."""
        assert self._plan.environment
        receipt = self._receipt
        uv = usable_uv(self._plan.environment.version, self._context)
        own = [each for each in receipt.packages if each.name == "pip"]
        wheels = [path for (name, _), path in bundled.items() if name == "pip"]
        is_there = any(each.source == "conda" or "pip" not in missing for each in own)
        if uv and not (receipt.by_pip and (is_there or wheels)):
            return Installer(self._python, uv)
        release = tuple(map(int, re.findall(r"\d+", own[0].version)[:1])) if own else ()
        if is_there and (release >= _OLDEST_PIP or not wheels):
            return Installer(self._python)
        if wheels:
            return Installer(self._python, pip=(os.path.join(wheels[-1], "pip"),))
        reason = "it takes uv, or a Python that has ensurepip, to install its packages"
        self._plan = self._plan.refusing("tool-missing", reason)
        return None

    def _batches(
        self, packages: list[SavedPackage], offline: dict[SavedPackage, str]
    ) -> list[Batch]:
        sources = sources_of(replace(self._receipt, files=self._records), self._context)
        groups = defaultdict(list)
        for package in packages:
            source = sources[package.name]
            builds: Builds = "never"
            if not self._tree or _PINNED_SOURCE.match(package.url or ""):
                builds = "freely"
            elif source.hashes and source.version == package.version and not package.url:
                was_built = package.name in self._whole or not source.has_wheel
                builds = "vouched" if was_built else "never"
            if package in offline:
                batch = Batch((), "never", wheels=os.path.dirname(offline[package]))
            else:
                urls = tuple(without_credentials(index.url) for index in source.indexes)
                is_exclusive = any(index.option == "index-url" for index in source.indexes)
                batch = Batch((), builds, urls, is_exclusive)
            groups[batch].append(package)
        return [batch._replace(packages=tuple(members)) for batch, members in groups.items()]

    def _empty_venv(self, base: Environment) -> Iterator[Step]:
        """By ``venv``, unless it needs an ``activate_this.py`` that was not kept, or is Python 2.

        The old ``pyvenv.cfg`` is put back whatever made it, since tools know their own by it.
        """
        assert base.executable
        config, python, version = self._receipt.options, base.executable, version_key(base.version)
        needs_more = not self._tree and ("uv" in config or "virtualenv" in config)
        uv = usable_uv(base.version, self._context)
        virtualenv = find_tool("virtualenv", self._context).executable
        options = _shared_options(config)
        variables = UNSET | {"VIRTUALENV_NO_VENV_REDIRECT": "1", "UV_VENV_SEED": None}
        if uv and (needs_more or config.get("relocatable") == "true"):
            options += ["--relocatable"] if config.get("relocatable") == "true" else []
            command = [uv, "venv", "--no-config", "--python", python, *options]
        elif virtualenv and (version < (3,) or (needs_more and version >= _OLDEST_FOR_VIRTUALENV)):
            command = [virtualenv, "--python", python, "--no-seed", *options]
        elif version < (3,):
            reason = "it takes a virtualenv before 20.22 to make an environment for Python 2"
            self._plan = self._plan.refusing("tool-missing", reason)
            return
        else:
            options += ["--copies"] if " --copies " in config.get("command", "") else []
            command = [python, "-I", "-m", "venv", "--without-pip", *options]
            config = {key: value for key, value in config.items() if key != "relocatable"}
        yield Run((*command, self._prefix), variables=variables)
        if config:
            text = config_text({**config, **rebased(config, base)})
            yield Write(os.path.join(self._prefix, CONFIG), text)


def _to_be(receipt: Receipt, base: Environment | None) -> Environment:
    return Environment(
        id=receipt.id,
        kind=receipt.kind,
        name=receipt.name,
        prefix=receipt.prefix,
        version=base.version if base else receipt.version,
        base_executable=base.executable if base else None,
        project=receipt.project,
        tool=Tool(receipt.tool) if receipt.tool else None,
    )


def _shared_options(config: Mapping[str, str]) -> list[str]:
    """Those that venv, virtualenv and uv all spell alike."""
    options = []
    if config.get("include-system-site-packages", "").lower() == "true":
        options.append("--system-site-packages")
    if prompt := config.get("prompt", "").strip("'\""):
        options.append(f"--prompt={prompt}")
    return options


def checking_steps(
    prefix: str,
    python: str | None,
    wanted: Series | None,
    packages: tuple[SavedPackage, ...] = (),
    *,
    as_it_was: bool = False,
) -> Iterator[Step]:
    """Yield the last steps of a repair or a restore, whose failure undoes all the others.

    ``python`` is started without ``site``, so that no package's code is run. What is put back
    ``as_it_was`` may have the problem that it had.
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
    """A step: raise unless the environment works, with this Python and these packages."""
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
