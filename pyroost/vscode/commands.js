// Running the commands that change something. The daemon only reads.

const { spawn } = require("node:child_process");
const { once } = require("node:events");
const { homedir } = require("node:os");
const vscode = require("vscode");

/** The exit status of a command that has shown its plan, and wants `--yes`. */
const NEEDS_CONSENT = 2;

/** The `pyroost` to run. A workspace's settings cannot change it. */
function program() {
  return vscode.workspace.getConfiguration("pyroost").get("path", "") || "pyroost";
}

/**
 * Run a command, with a button that stops it as Ctrl-C would, so that it undoes its work.
 * @param {string[]} words @param {vscode.LogOutputChannel} log
 */
function run(words, log) {
  const location = vscode.ProgressLocation.Notification;
  const options = { location, title: `pyroost ${words[0]}`, cancellable: true };
  return vscode.window.withProgress(options, async (_, token) => {
    log.info(`pyroost ${words.join(" ")}`);
    const child = spawn(program(), words, { cwd: homedir(), windowsHide: true });
    token.onCancellationRequested(() => child.kill("SIGINT"));
    child.stdin.end();
    const printed = { stdout: "", stderr: "" };
    for (const name of /** @type {const} */ (["stdout", "stderr"])) {
      child[name].setEncoding("utf8").on("data", (text) => {
        printed[name] += text;
        log.info(text.trimEnd());
      });
    }
    const [status] = await once(child, "close");
    return { status, stdout: printed.stdout.trim(), stderr: printed.stderr.trim() };
  });
}

/**
 * Run a command, and where it would ask at a terminal, show its plan and ask. Returns whether the
 * user let it go ahead. If it refuses or fails, this throws what it said.
 * @param {string[]} words @param {vscode.LogOutputChannel} log
 */
async function change(words, log) {
  let done = await run(words, log);
  if (done.status === NEEDS_CONSENT && done.stdout) {
    const question = `Go ahead with pyroost ${words[0]}?`;
    const plan = { modal: true, detail: done.stdout };
    if (!(await vscode.window.showWarningMessage(question, plan, "Go Ahead"))) return false;
    done = await run([...words, "--yes"], log);
  }
  const said = asText(done.stdout || done.stderr);
  if (done.status !== 0) throw new Error(said || `pyroost ${words[0]} was stopped`);
  if (said) void vscode.window.showInformationMessage(said);
  return true;
}

/**
 * A notification turns `[this](command:…)` into a link, and a folder can have such a name.
 * @param {string} message
 */
function asText(message) {
  return message.replaceAll("](", "] (");
}

exports.asText = asText;
exports.change = change;
exports.program = program;
