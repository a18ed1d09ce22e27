// The VS Code extension. It registers pyroost with Microsoft's Python Environments extension.
//
// That one asks only the manager which a setting names. package.json changes the setting's
// default, so nothing is written to the user's settings, and nothing is left after uninstalling.

const vscode = require("vscode");
const { program } = require("./commands");
const { Daemon } = require("./daemon");
const { Environments } = require("./environments");
const { Packages } = require("./packages");

/** @import { Api } from "./types" */

/** @param {vscode.ExtensionContext} context */
async function activate(context) {
  const log = vscode.window.createOutputChannel("pyroost", { log: true });
  context.subscriptions.push(log);
  /** @type {Api | undefined} */
  const api = await vscode.extensions.getExtension("ms-python.vscode-python-envs")?.activate();
  if (!api) return log.warn("the Python Environments extension is missing, or turned off");

  const daemon = new Daemon(program, (line) => log.warn(line));
  const environments = new Environments(api, daemon, log);
  const owner = { extensionId: context.extension.id };
  context.subscriptions.push(
    daemon,
    api.registerEnvironmentManager(environments, owner),
    api.registerPackageManager(new Packages(api, daemon), owner),
    api.onDidChangePythonProjects(() => environments.follow()),
    api.onDidChangeEnvironment((taken) => environments.correct(taken)),
    vscode.commands.registerCommand("pyroost.use", () => pick(api, environments)),
    vscode.workspace.onDidChangeConfiguration((settings) => {
      if (settings.affectsConfiguration("pyroost.path")) daemon.restart();
    }),
  );
  environments.follow();
}

/**
 * Let the user choose among all environments. In the editor's own picker most belong to another
 * manager, which would keep the choice to itself.
 * @param {Api} api @param {Environments} environments
 */
async function pick(api, environments) {
  const file = vscode.window.activeTextEditor?.document.uri;
  const [first, second] = api.getPythonProjects();
  if (!first) throw new Error("Open a project's folder first.");
  const project =
    (file && api.getPythonProject(file)) ??
    (second ? await vscode.window.showWorkspaceFolderPick() : first);
  if (!project) return;
  const entries = (await environments.everything()).map((environment) => ({
    label: environment.displayName,
    description: environment.displayPath,
    detail: environment.error,
    environment,
  }));
  const options = { title: `The environment for ${project.uri.fsPath}`, matchOnDescription: true };
  const picked = await vscode.window.showQuickPick(entries, options);
  if (picked) await api.setEnvironment(project.uri, picked.environment);
}

exports.activate = activate;
