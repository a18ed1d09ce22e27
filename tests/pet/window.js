// An editor's window, as far as pyroost's extension can tell. pyroost and the disk are real.

const assert = require("node:assert/strict");
const children = require("node:child_process");
const fs = require("node:fs");
const Module = require("node:module");
const { setTimeout: sleep } = require("node:timers/promises");

const [source, program, project, first, second] = process.argv.slice(2);
const uri = { fsPath: project };
const [daemons, questions, events] = [[], [], []];
let manager, packages, reply;

const { spawn } = children;
children.spawn = (...words) => {
  const child = spawn(...words);
  if (words[1][0] === "daemon") daemons.push(child);
  return child;
};

class EventEmitter {
  event = (listener) => (this.listener = listener);
  fire = (news) => this.listener?.(news);
}
const nothing = () => {};
const api = {
  registerEnvironmentManager: (it) => (manager = it),
  registerPackageManager: (it) => (packages = it),
  createPythonEnvironmentItem: (info) => ({ ...info, envId: {} }),
  createPackageItem: (info) => info,
  getEnvironments: async (scope) => {
    await sleep(0);
    return [{ sysPrefix: first, version: "3" }, ...(await manager.getEnvironments(scope))];
  },
  getPythonProjects: () => [{ uri }],
  getPythonProject: () => ({ uri }),
  onDidChangePythonProjects: nothing,
  onDidChangeEnvironment: nothing,
};
const vscode = {
  EventEmitter,
  CancellationError: Error,
  ProgressLocation: {},
  Uri: { file: (fsPath) => ({ fsPath }) },
  commands: { registerCommand: nothing },
  extensions: { getExtension: () => ({ activate: () => api }) },
  workspace: {
    getConfiguration: () => ({ get: () => program }),
    onDidChangeConfiguration: nothing,
  },
  window: {
    createOutputChannel: () => ({ info: console.log, warn: console.log, error: console.log }),
    withProgress: (_, work) => work(null, { onCancellationRequested: nothing }),
    showInformationMessage: nothing,
    showErrorMessage: assert.fail,
    showWarningMessage: (_, { detail }, button) => questions.push(detail) && reply && button,
  },
};
const load = Module._load;
Module._load = (name, ...rest) => (name === "vscode" ? vscode : load(name, ...rest));

async function eventually(holds) {
  for (const end = Date.now() + 60_000; !holds(); await sleep(20)) {
    assert.ok(Date.now() < end, `never ${holds}`);
  }
}

async function main() {
  const context = { subscriptions: [], extension: { id: "pyroost.pyroost" } };
  await require(`${source}/extension.js`).activate(context);
  manager.onDidChangeEnvironment((news) => events.push(news.new?.sysPrefix));
  const redirect = () => fs.readFileSync(`${project}/.venv`, "utf8");

  // The calls that the editor makes at its start write nothing.
  const chosen = await manager.get(uri);
  assert.equal(chosen.sysPrefix, first);
  await manager.set(uri, { ...chosen, envId: { id: "defaultInterpreterPath:" } });
  await manager.set(uri, undefined);
  await manager.set(uri, chosen);
  assert.equal(redirect(), first); // `use` would have made it relative
  assert.ok((await packages.getPackages(chosen)).some((each) => each.name === "only-here"));

  // What another manager lists is not listed again.
  const listed = await manager.getEnvironments("all");
  assert.ok(!listed.some((each) => each.sysPrefix === first));
  const other = listed.find((each) => each.sysPrefix === second);
  await manager.set([uri], other);
  assert.equal(redirect(), "envs/second\n");
  assert.equal(await manager.get(uri), other);

  // A crash loses neither the request in hand nor the subscription.
  daemons[0].kill("SIGKILL");
  assert.equal((await manager.resolve({ fsPath: first })).sysPrefix, first);
  fs.writeFileSync(`${project}/.venv`, first);
  await eventually(() => events.at(-1) === first);

  // A choice that `use` refuses can hold for this window, and is then not asked about again.
  fs.appendFileSync(`${project}/.venv`, "\nmy own notes\n");
  reply = true;
  await manager.set(uri, other);
  assert.match(questions.pop(), /left alone/);
  await manager.set(uri, await manager.get(uri));
  assert.deepEqual([await manager.get(uri), questions], [other, []]);
  fs.writeFileSync(`${project}/.venv`, first);

  reply = false;
  await manager.remove(other);
  assert.ok(questions.pop().includes("second") && fs.existsSync(second));
  reply = true;
  await manager.remove(other);
  assert.ok(!fs.existsSync(second));

  for (const each of context.subscriptions) each?.dispose?.();
  await eventually(() => daemons.at(-1).exitCode === 0);
}

main();
