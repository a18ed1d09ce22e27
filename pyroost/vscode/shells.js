// What the editor types into a new terminal to activate an environment, for each shell.
//
// The editor joins a command's words with spaces, and escapes nothing. It leaves alone a word that
// begins and ends with a double quote, so each path is quoted here, in its own shell's way.

const { dirname, join } = require("node:path");

/** @import { Command, EnvironmentRecord, ExecInfo } from "./types" */

/** @param {string} text */
const forPosix = (text) => `'${text.replace(/['!]/g, "'\\$&'")}'`;
/** @param {string} text */
const forFish = (text) => `"${text.replace(/["$\\]/g, "\\$&")}"`;
/** @param {string} text */
const forPowerShell = (text) => `"${text.replace(/["$`“”„]/g, "`$&")}"`;
/** @param {string} executable @param {string[]} args @returns {Command[]} */
const command = (executable, ...args) => [{ executable, args }];

/**
 * @param {string} program pyroost
 * @param {EnvironmentRecord} record
 * @returns {Pick<ExecInfo, "shellActivation" | "shellDeactivation">}
 */
function activation(program, record) {
  const path = record.prefix && record.base_executable ? record.prefix : record.executable;
  // A terminal would take a control character for a key, however it was quoted.
  const name = path && !/\p{Cc}/u.test(path) ? path : record.id;
  /** @param {string} shell @param {(text: string) => string} quote */
  const words = (shell, quote) => ["activate", "--shell", shell, "--env", quote(name)];
  /** @param {string} shell */
  const posix = (shell) =>
    command("eval", `"$(${[forPosix(program), ...words(shell, forPosix)].join(" ")})"`);
  const intoPowerShell = ["|", "Out-String", "|", "Invoke-Expression"];
  const forPwsh = [forPowerShell(program), ...words("powershell", forPowerShell)];
  const shellActivation = new Map([
    ["bash", posix("bash")],
    ["sh", posix("bash")],
    ["zsh", posix("zsh")],
    ["fish", command(forFish(program), ...words("fish", forFish), "|", "source")],
    ["pwsh", command("&", ...forPwsh, ...intoPowerShell)],
  ]);
  // `pyroost activate` does not speak these, but a virtual environment has a script for each.
  if (record.base_executable && record.executable && !/[\p{Cc}"$`!%*?^]/u.test(record.executable)) {
    const script = join(dirname(record.executable), "activate");
    shellActivation.set("cmd", command(`${script}.bat`));
    shellActivation.set("csh", command("source", `${script}.csh`));
    shellActivation.set("gitbash", command("source", script.replaceAll("\\", "/")));
  }
  const shells = [...shellActivation.keys()];
  const shellDeactivation = new Map(shells.map((shell) => [shell, command("deactivate")]));
  return { shellActivation, shellDeactivation };
}

exports.activation = activation;
