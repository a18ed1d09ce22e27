"""An interactive shell on a pseudo-terminal, with the hook installed, typed at as a user would."""

import os
import pty
import select
import subprocess
import termios
import time

from tests.support.machine import SCRIPTS
from tests.support.needs import program
from tests.support.trees import link, script, write

PATIENCE = 90
_NOT_THE_HOOKS = ("_", "PWD", "OLDPWD", "PS1", "VIRTUAL_ENV_DISABLE_PROMPT")

# Each prompt logs a line: whether an answer is still due, and the last command's status.
_SHELLS = {
    "bash": (
        ["--rcfile", "{rc}", "-i"],
        """set -u; PROMPT_COMMAND='echo "${_pyroost_late:-0} $?" >>~/prompts'
        FIRST
        eval "$(pyroost hook bash OPTIONS)"\n""",
    ),
    "zsh": (
        ["-d", "-i"],
        """set -u; log() { echo "${_pyroost_late:-0} $?" >>~/prompts }; precmd_functions=(log)
        FIRST
        eval "$(pyroost hook zsh OPTIONS)"\n""",
    ),
    "fish": (
        ["--no-config", "-i", "-C", "source {rc}"],
        """function fish_prompt; set -l ended $status
            test "$logged" = "$typed."; or echo (math "0$_pyroost_late") $ended >>~/prompts
            set -g logged "$typed."  # a prompt may be drawn again
        end
        function count_it --on-event fish_postexec; set -g typed "$typed."; end
        FIRST
        pyroost hook fish OPTIONS | source\n""",
    ),
    "pwsh": (
        ["-NoLogo", "-NoProfile", "-NoExit", "-File", "{rc}"],
        """function global:prompt {
            $ended = [int](-not $?)
            if ($global:logged -ne ($typed = @(Get-History).Count + 1)) {
                Add-Content ~/prompts "$([int][bool]$_pyroost.late) $ended"
            }
            $global:logged = $typed; '> '
        }
        Import-Module PSReadLine; Set-PSReadLineOption -PredictionSource None -PromptText ''
        FIRST
        pyroost hook powershell OPTIONS | Out-String | Invoke-Expression\n""",
    ),
}
SHELLS = tuple(_SHELLS)


class Terminal:
    def __init__(self, machine, shell, options="", first=""):
        self.shell, self._machine = shell, machine
        self.screen = ""
        self._prompts = write(machine.home / "prompts")
        link(machine.bin / "pyroost", SCRIPTS / "pyroost")
        script(machine.bin / "show", 'exec /usr/bin/env -0 >"$HOME/shown"')
        script(machine.bin / "touch", ': >"$HOME/pwned"')
        arguments, text = _SHELLS[shell]
        rc = machine.home / (".zshrc" if shell == "zsh" else "rc.ps1")
        text = text.replace("FIRST", first)
        write(rc, text.replace("OPTIONS", f"--deadline {PATIENCE} {options}"))
        (machine.folder / "tmp").mkdir()
        variables = machine.variables | {
            "PATH": f"{machine.bin}:/usr/bin:/bin",
            "TMPDIR": str(machine.folder / "tmp"),
            "TERM": "xterm" if shell == "pwsh" else "dumb",
            "POWERSHELL_TELEMETRY_OPTOUT": "1",
            "POWERSHELL_UPDATECHECK": "Off",
        }
        self._ours, theirs = pty.openpty()
        command = [program(shell), *(each.format(rc=rc) for each in arguments)]
        self.process = subprocess.Popen(
            [program("setsid"), "--ctty", *command],
            env=variables,
            cwd=machine.home,
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
        )
        os.close(theirs)
        self._wait_for_prompt(1)
        self.settle()

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)

    def type(self, line):
        """Return at the next prompt, whether or not the hook has had its answer."""
        count = len(self._logged())
        os.write(self._ours, os.fsencode(line) + b"\r")
        self._wait_for_prompt(count + 1)

    def run(self, line):
        """Return the exported variables, once the hook has acted on what ``line`` did."""
        self.type(line)
        self.settle()
        return self.variables()

    def settle(self):
        give_up_at = time.monotonic() + PATIENCE
        while self.is_late:
            assert time.monotonic() < give_up_at, self.screen
            time.sleep(0.2)
            self.type("echo ''")

    def variables(self, line="show"):
        """Those that the command ``show`` gets, somewhere in ``line``."""
        (self._machine.home / "shown").unlink(missing_ok=True)
        self.type(line)
        entries = os.fsdecode((self._machine.home / "shown").read_bytes()).split("\0")[:-1]
        shown = dict(entry.split("=", 1) for entry in entries)
        return {k: v for k, v in shown.items() if k not in _NOT_THE_HOOKS}

    @property
    def is_late(self):
        return self._logged()[-1].startswith("1")

    @property
    def status(self):
        """The last command's, as the user's own prompt saw it."""
        return int(self._logged()[-1].split()[1])

    def _logged(self):
        return self._prompts.read_text().splitlines()

    def _wait_for_prompt(self, number):
        give_up_at = time.monotonic() + PATIENCE
        while len(self._logged()) < number:
            assert time.monotonic() < give_up_at, self.screen
            self._listen(0.01)
        while self._listen(0):
            pass
        # PowerShell would take keys that come before its editor has begun for a pasted text.
        while self.shell == "pwsh" and self._is_cooked():
            assert time.monotonic() < give_up_at, self.screen
            self._listen(0.01)

    def _is_cooked(self):
        return termios.tcgetattr(self._ours)[3] & termios.ICANON

    def _listen(self, timeout):
        if not select.select([self._ours], [], [], timeout)[0]:
            return False
        data = os.read(self._ours, 1 << 16)
        os.write(self._ours, b"\x1b[1;1R" * data.count(b"\x1b[6n"))  # where the cursor is
        self.screen += data.decode(errors="replace")
        return True
