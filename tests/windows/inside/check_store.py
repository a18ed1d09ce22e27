"""Wine has no Store, so its folders and keys are made here. An alias is an empty file."""

import json
import shutil

import pytest

from pyroost.locators.choice.answer import select
from pyroost.locators.layouts.identify import identify
from pyroost.locators.search.registry import new_reader
from pyroost.locators.search.scans import scan
from tests.support.inprocess import call, context_for, identified
from tests.support.trees import write
from tests.windows.inside import support
from tests.windows.inside.support import VERSION, installation, listed, venv

register = support.register

APP_MODEL = (
    r"HKEY_CURRENT_USER\Software\Classes\Local Settings"
    r"\Software\Microsoft\Windows\CurrentVersion\AppModel"
)
FAMILY = "PythonSoftwareFoundation.Python.3.11_qbz5n2kfra8p0"
FULL_NAME = "PythonSoftwareFoundation.Python.3.11_3.11.2800.0_x64__qbz5n2kfra8p0"


@pytest.fixture
def aliases(tmp_path):
    folder = tmp_path / "home/AppData/Local/Microsoft/WindowsApps"
    for name in ("python.exe", "python3.exe"):
        write(folder / name)
        write(folder / "Microsoft.DesktopAppInstaller_8wekyb3d8bbwe" / name)
    return folder


@pytest.fixture
def package(aliases, register, tmp_path):
    root = installation(tmp_path / "Executable Files/WindowsApps" / FULL_NAME).parent
    shutil.copy(root / "python.exe", root / "python3.11.exe")
    for alias in (f"{FAMILY}/python.exe", f"{FAMILY}/python3.11.exe", "python3.11.exe"):
        write(aliases / alias)
    register(rf"{APP_MODEL}\SystemAppData\{FAMILY}\Schemas", PackageFullName=FULL_NAME)
    register(rf"{APP_MODEL}\Repository\Packages\{FULL_NAME}", PackageRootFolder=root)
    return root


def test_the_installer_stub_is_neither_listed_nor_run(aliases, tmp_path):
    ran = []
    context = context_for(tmp_path, path=[aliases])
    reader = new_reader(runner=lambda command, *_, **__: ran.append(command))
    assert call(lambda: list(scan("system", (), context)), reader=reader) == []
    for stub in aliases.rglob("python*.exe"):
        assert call(identify, str(stub), context, "any", reader=reader) is None
    assert ran == []


def test_a_store_python_is_one_record_that_runs_through_its_alias(
    aliases, package, register, tmp_path
):
    key = r"HKEY_CURRENT_USER\Software\Python\PythonCore\3.11\InstallPath"
    register(key, default=package, ExecutablePath=package / "python3.11.exe")
    context = context_for(tmp_path, path=[aliases])
    [record] = listed(context).values()
    assert (record.kind, record.prefix, record.version) == ("windows-store", str(package), VERSION)
    assert record.executable == str(aliases / FAMILY / "python.exe")
    assert str(aliases / "python3.11.exe") in record.aliases
    assert record.executable not in record.aliases
    for spelling in (record.executable, *record.aliases):
        assert identified(spelling, context) == record


def test_plain_python_exe_is_the_package_that_the_registry_names(
    aliases, package, register, tmp_path
):
    key = r"HKEY_CURRENT_USER\Software\Microsoft\Windows\CurrentVersion\App Paths\python.exe"
    context = context_for(tmp_path, path=[aliases])
    assert identified(aliases / "python.exe", context) is None
    register(key, default=package / "python3.11.exe")
    record = identified(aliases / "python.exe", context)
    assert (record.prefix, record.executable) == (
        str(package),
        str(aliases / FAMILY / "python.exe"),
    )
    assert str(aliases / "python.exe") in record.aliases
    assert identified(aliases / "python3.exe", context) is None


def test_a_venv_follows_its_store_python_through_an_update(aliases, package, tmp_path):
    prefix, alias = venv(tmp_path / "env"), aliases / FAMILY / "python.exe"
    write(prefix / "pyvenv.cfg", f"home = {alias.parent}\nversion = 3.11.0\nexecutable = {alias}\n")
    record = identified(prefix, context_for(tmp_path))
    assert (record.version, record.base_executable, record.problem) == (VERSION, str(alias), None)


def test_a_package_that_the_registry_does_not_know_is_named(aliases, tmp_path):
    alias, reader = write(aliases / FAMILY / "python.exe"), new_reader()
    assert call(lambda: list(scan("windows-store", (), context_for(tmp_path))), reader=reader) == []
    [warning] = reader.notes.warnings
    assert str(alias) in warning


def test_the_install_managers_python_exe_is_its_default(aliases, register, tmp_path):
    pythons = {}
    for series, version in (("3.9", "3.9.1"), ("3.11", "3.11.2"), ("3.12", "3.12.0a1")):
        folder = tmp_path / f"home/AppData/Local/Python/pythoncore-{series}-64"
        pythons[series] = str(installation(folder))
        runs = [{"tag": f"{series}-64", "target": "python.exe"}]
        install = {"company": "PythonCore", "sort-version": version, "run-for": runs}
        write(folder / "__install__.json", json.dumps(install))
    manager = "PythonSoftwareFoundation.PythonManager_25.0.240.0_x64__3847v3x7pw1km"
    key = r"HKEY_CURRENT_USER\Software\Microsoft\Windows\CurrentVersion\App Paths\python.exe"
    register(key, default=tmp_path / manager / "python.exe")

    def default(**variables):
        context = context_for(tmp_path, path=[aliases], variables=variables)
        return call(select, str(tmp_path), context)[0].environment.executable

    assert default() == pythons["3.11"]
    assert default(PYTHON_MANAGER_DEFAULT="3.9") == pythons["3.9"]
    write(tmp_path / "home/AppData/Roaming/Python/PyManager.json", '{"default_tag": "3.12"}')
    assert default() == pythons["3.12"]
