"""PET's names for kinds and tools. Light: the command line needs it before anything starts."""

KINDS = (
    *("Conda", "Pixi", "Poetry", "Pipenv", "Hatch", "Pyenv", "PyenvVirtualEnv"),
    *("Uv", "UvWorkspace", "Venv", "VirtualEnv", "VirtualEnvWrapper"),
    *("GlobalPaths", "LinuxGlobal", "Homebrew", "MacCommandLineTools", "MacPythonOrg", "MacXCode"),
    *("WindowsRegistry", "WindowsStore", "WinPython"),
)

# The extension drops a kind that it does not know, so any other must go by its shape.
BY_OUR_KIND = {
    "conda": "Conda",
    "pixi": "Pixi",
    "poetry": "Poetry",
    "pipenv": "Pipenv",
    "hatch": "Hatch",
    "pyenv": "Pyenv",
    "pyenv-virtualenv": "PyenvVirtualEnv",
    **dict.fromkeys(("uv", "uv-python", "uv-script", "uv-tool"), "Uv"),
    **dict.fromkeys(("venv", "direnv", "nox", "pdm", "pipx", "script", "tox"), "Venv"),
    "virtualenv": "Venv",  # on a resolve, the extension's venv manager refuses VirtualEnv
    "virtualenvwrapper": "VirtualEnvWrapper",
    "homebrew": "Homebrew",
    "command-line-tools": "MacCommandLineTools",
    "python-org": "MacPythonOrg",
    "xcode": "MacXCode",
    "windows-registry": "WindowsRegistry",
    "windows-store": "WindowsStore",
    "winpython": "WinPython",
}

BY_OUR_TOOL = {
    "conda": "Conda",
    "mamba": "Mamba",
    "micromamba": "Mamba",
    "pipenv": "Pipenv",
    "poetry": "Poetry",
    "pyenv": "Pyenv",
    "pyenv-virtualenv": "Pyenv",
}


def kind_named(spelling: str) -> str:
    """The extension writes ``VirtualEnv``, and PET's command line ``virtual-env``."""
    for kind in KINDS:
        if kind.lower() == spelling.replace("-", "").lower():
            return kind
    raise ValueError(f"{spelling!r} is not a kind; choose from {', '.join(KINDS)}")
