// pyroost as one of the editor's package managers. It only lists.

const vscode = require("vscode");
const { asText } = require("./commands");
const { differences } = require("./environments");

/** @import { Daemon } from "./daemon" */
/** @import { Api, Environment, Package, PackageChange } from "./types" */

class Packages {
  name = "pyroost";
  /** @type {vscode.EventEmitter<PackageChange>} */
  #changed = new vscode.EventEmitter();
  onDidChangePackages = this.#changed.event;
  /** What the editor was last given. @type {WeakMap<Environment, Map<string, Package>>} */
  #known = new WeakMap();
  #api;
  #daemon;

  /** @param {Api} api @param {Daemon} daemon */
  constructor(api, daemon) {
    this.#api = api;
    this.#daemon = daemon;
  }

  /** @param {Environment} environment */
  async getPackages(environment) {
    const path = environment.environmentPath.fsPath;
    const { packages, unread } = await this.#daemon.request("packages", { environment: path });
    if (unread.length) {
      void vscode.window.showWarningMessage(asText(`pyroost: packages may be missing: ${unread}`));
    }
    const before = this.#known.get(environment);
    const now = new Map();
    for (const { name, version } of packages) {
      const key = `${name} ${version}`;
      const info = { name, displayName: name, version, description: version };
      now.set(key, before?.get(key) ?? this.#api.createPackageItem(info, environment, this));
    }
    this.#known.set(environment, now);
    return [...now.values()];
  }

  /** The editor calls this when it sees a package come or go. @param {Environment} environment */
  async refresh(environment) {
    const before = new Set(this.#known.get(environment)?.values());
    const after = new Set(await this.getPackages(environment));
    const changes = differences(before, after).map(({ kind, it }) => ({ kind, pkg: it }));
    if (changes.length) this.#changed.fire({ environment, manager: this, changes });
  }

  async manage() {
    throw new Error(
      "pyroost only lists packages. Add or remove them in a terminal, with the project's own " +
        "tool, so that its lock file stays true.",
    );
  }
}

exports.Packages = Packages;
