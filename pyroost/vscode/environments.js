// pyroost as one of the editor's environment managers. It translates, and pyroost decides.

const { AsyncLocalStorage } = require("node:async_hooks");
const { realpath } = require("node:fs/promises");
const { homedir } = require("node:os");
const { sep } = require("node:path");
const { setTimeout: sleep } = require("node:timers/promises");
const vscode = require("vscode");
const { asText, change, program } = require("./commands");
const { Gone } = require("./daemon");
const { activation } = require("./shells");

/** @import { Daemon } from "./daemon" */
/** @import { Api, Change, ChoiceChange, Environment, EnvironmentRecord } from "./types" */
/** @import { ListChange } from "./types" */

const MANAGER_ID = "pyroost.pyroost:pyroost";
/** In milliseconds. The other managers may hang, and then it is better to list some twice. */
const OTHERS_TIMEOUT = 10_000;

/** Is set while we ask the editor for every manager's list, which asks us too. */
const askingOthers = new AsyncLocalStorage();

class Environments {
  name = "pyroost";
  preferredPackageManagerId = MANAGER_ID;
  /** @type {vscode.EventEmitter<ListChange[]>} */
  #listChanged = new vscode.EventEmitter();
  /** @type {vscode.EventEmitter<ChoiceChange>} */
  #choiceChanged = new vscode.EventEmitter();
  onDidChangeEnvironments = this.#listChanged.event;
  onDidChangeEnvironment = this.#choiceChanged.event;

  /** The editor takes each new item for another environment. @type {Map<string, Environment>} */
  #items = new Map();
  /** What the subscription has told of, by id. @type {Map<string, Environment>} */
  #announced = new Map();
  /** What `which` last said, by project. @type {Map<string, Environment | undefined>} */
  #answers = new Map();
  /** Choices that only this window knows of, by project. @type {Map<string, Environment>} */
  #overrides = new Map();
  /** The latest `which` that is under way, by project. @type {Map<string, Promise<void>>} */
  #asking = new Map();
  #lastComplaint = "";
  #api;
  #daemon;
  #log;

  /** @param {Api} api @param {Daemon} daemon @param {vscode.LogOutputChannel} log */
  constructor(api, daemon, log) {
    this.#api = api;
    this.#daemon = daemon;
    this.#log = log;
  }

  /** Follow the projects that are open now. */
  follow() {
    const projects = this.#api.getPythonProjects().map((project) => project.uri);
    const workspaces = projects.map((uri) => uri.fsPath);
    this.#daemon.follow(workspaces, (news) => this.#hear(news));
    // Ahead of the editor, which calls an interpreter invalid if its first answer is slow.
    for (const scope of [...projects, undefined]) void this.get(scope);
  }

  /**
   * Have the editor ask again which environment a project has. At its start it asks its own
   * managers, and only later the one that its settings name. What it took from the user's
   * `python.defaultInterpreterPath` stands.
   * @param {ChoiceChange} event
   */
  correct({ uri, new: taken }) {
    if (!taken || taken.envId.managerId === MANAGER_ID) return;
    const project = this.#projectOf(uri);
    if (taken.envId.id.startsWith("defaultInterpreterPath:")) this.#overrides.set(project, taken);
    else this.#overrides.delete(project);
    this.#choiceChanged.fire({ uri, old: taken, new: this.#answers.get(project) });
  }

  /** All that pyroost finds, whoever else lists it. */
  async everything() {
    const report = await this.#daemon.request("environments").catch((e) => this.#complain(e));
    return (report?.environments ?? []).map((record) => this.#item(record));
  }

  /**
   * The editor shows every manager's list, and none can be turned off. So ours is the rest.
   * @param {vscode.Uri | "all" | "global"} scope
   */
  async getEnvironments(scope) {
    if (scope === "global" || askingOthers.getStore()) return [];
    if (scope !== "all") return [await this.get(scope)].filter((each) => each !== undefined);
    const [ours, theirs] = await Promise.all([
      this.everything(),
      Promise.race([this.#listedByOthers(), sleep(OTHERS_TIMEOUT, new Set(), { ref: false })]),
    ]);
    return ours.filter((each) => !theirs.has(identity(each.sysPrefix, each.version)));
  }

  async refresh() {
    await this.#daemon.request("refresh");
  }

  /** @param {vscode.Uri} path */
  async resolve(path) {
    try {
      return this.#item(await this.#daemon.request("resolve", { path: path.fsPath }));
    } catch (error) {
      this.#log.info(`${error}`); // the editor asks about all sorts of paths
      return undefined;
    }
  }

  /**
   * The editor waits only a second, and then goes on with another manager's guess. So this gives
   * the last answer at once, and tells the editor if the next is another.
   * @param {vscode.Uri | undefined} scope
   */
  async get(scope) {
    const project = this.#projectOf(scope);
    const asked = this.#asking.get(project) ?? this.#ask(scope);
    if (!this.#answers.has(project)) await asked;
    return this.#overrides.get(project) ?? this.#answers.get(project);
  }

  /**
   * The editor also calls this unasked, at its start and when a setting changes, and those calls
   * must write nothing. They give what `get` has just said, or nothing, or an item that the editor
   * made from a setting.
   * @param {vscode.Uri | vscode.Uri[] | undefined} scope @param {Environment} [environment]
   */
  async set(scope, environment) {
    for (const uri of [scope].flat()) {
      const project = this.#projectOf(uri);
      if (environment && environment === this.#overrides.get(project)) continue;
      if (!environment || environment === this.#answers.get(project)) {
        this.#overrides.delete(project);
      } else if (uri && this.#api.getPythonProject(uri) && this.#isOurs(environment)) {
        // oxlint-disable-next-line no-await-in-loop -- each may ask the user
        await this.#use(project, environment);
      } else {
        this.#overrides.set(project, environment);
      }
    }
  }

  /** @param {vscode.Uri | vscode.Uri[] | "global"} scope */
  async create(scope) {
    const [project, ...others] = scope === "global" ? [] : [scope].flat();
    if (!project || others.length) throw new Error("pyroost sync takes one project: choose one");
    const path = this.#projectOf(project);
    if (!(await change(["sync", path], this.#log))) return undefined;
    this.#overrides.delete(path);
    await this.#ask(project);
    return this.#answers.get(path);
  }

  /** @param {Environment} environment @param {{ runHeadless?: boolean }} [options] */
  async remove(environment, options) {
    const consent = options?.runHeadless ? ["--yes"] : [];
    await change(["rm", environment.environmentPath.fsPath, ...consent], this.#log);
  }

  /** @param {string} project @param {Environment} environment */
  async #use(project, environment) {
    try {
      await change(["use", environment.environmentPath.fsPath, "--project", project], this.#log);
      this.#overrides.delete(project);
      await this.#ask(vscode.Uri.file(project));
    } catch (error) {
      const refusal = { modal: true, detail: error instanceof Error ? error.message : "" };
      const headline = "pyroost cannot record this choice in the project.";
      if (!(await vscode.window.showWarningMessage(headline, refusal, "Use in This Window"))) {
        throw new vscode.CancellationError();
      }
      this.#overrides.set(project, environment);
    }
  }

  /** @param {Change} news */
  #hear(news) {
    const before = new Set(this.#announced.values());
    if (news.type === "remove") {
      this.#announced.delete(news.environment.id);
    } else if (news.type === "add") {
      this.#announced.set(news.environment.id, this.#item(news.environment));
    } else {
      if ("environments" in news) {
        this.#announced = new Map(news.environments.map((each) => [each.id, this.#item(each)]));
      }
      for (const { uri } of this.#api.getPythonProjects()) {
        if (news.type !== "select" || news.workspace === uri.fsPath) void this.#ask(uri);
      }
    }
    const after = new Set(this.#announced.values());
    const changes = differences(before, after).map(({ kind, it }) => ({ kind, environment: it }));
    if (changes.length) this.#listChanged.fire(changes);
  }

  /**
   * Ask `which` anew. The editor answers our event by calling `get` of the project's manager,
   * which may not be ours.
   * @param {vscode.Uri | undefined} scope @returns {Promise<void>}
   */
  #ask(scope) {
    const path = this.#projectOf(scope);
    const earlier = this.#asking.get(path);
    const asked = (async () => {
      await earlier; // or its answer could come last
      const answer = await this.#daemon.request("which", { path }).catch((e) => this.#complain(e));
      if (answer && !answer.complete) this.#log.warn(`${path}: ${answer.reason}`);
      // While a path is blocked, the last answer is better than a guess.
      if (!answer || (!answer.complete && this.#answers.has(path))) return;
      const [isFirst, old] = [!this.#answers.has(path), this.#answers.get(path)];
      const now = answer.environment ? this.#item(answer.environment) : undefined;
      if (now === old && !isFirst) return;
      this.#answers.set(path, now);
      this.#log.info(`${path}: ${now?.displayName ?? "no environment"}: ${answer.reason}`);
      this.#choiceChanged.fire({ uri: scope, old, new: now });
    })().finally(() => this.#asking.get(path) === asked && this.#asking.delete(path));
    this.#asking.set(path, asked);
    return asked;
  }

  async #listedByOthers() {
    const listed = await askingOthers.run(true, () => this.#api.getEnvironments("all")).catch(
      () => [], // then none of theirs is shown either
    );
    const identities = listed.map(async ({ sysPrefix, version }) =>
      identity(await realpath(sysPrefix).catch(() => sysPrefix), version),
    );
    return new Set(await Promise.all(identities));
  }

  /** @param {vscode.Uri | undefined} scope */
  #projectOf(scope) {
    return (scope && this.#api.getPythonProject(scope)?.uri.fsPath) ?? homedir();
  }

  /** @param {Environment} environment */
  #isOurs(environment) {
    return [...this.#items.values()].includes(environment);
  }

  /** @param {EnvironmentRecord} record @returns {Environment} */
  #item(record) {
    const { id, kind, display_name: name, prefix, executable, version, problem } = record;
    const key = JSON.stringify([program(), id, name, executable, version, problem]);
    const path = executable ?? prefix ?? "";
    // A terminal has the system's Python anyway.
    const shells = kind === "system" ? {} : activation(program(), record);
    const info = {
      name,
      displayName: name,
      displayPath: path.startsWith(homedir() + sep) ? `~${path.slice(homedir().length)}` : path,
      description: kind,
      tooltip: problem?.message ?? path,
      error: problem && problem.code !== "not-run" ? problem.message : undefined,
      version: version ?? "",
      environmentPath: vscode.Uri.file(path),
      sysPrefix: prefix ?? "",
      execInfo: { run: { executable: path }, ...shells },
    };
    const item = this.#items.get(key) ?? this.#api.createPythonEnvironmentItem(info, this);
    this.#items.set(key, item);
    return item;
  }

  /** Say why there is no answer, and not once for each project. @param {Error} error */
  #complain(error) {
    this.#log.error(error.message);
    if (error.message !== this.#lastComplaint) {
      const advice = error instanceof Gone ? ". Check the setting pyroost.path." : "";
      void vscode.window.showErrorMessage(asText(`pyroost: ${error.message}${advice}`));
    }
    this.#lastComplaint = error.message;
    return undefined;
  }
}

/**
 * What tells environments apart, whoever lists them. A prefix such as /usr holds several series.
 * @param {string} prefix @param {string} version
 */
function identity(prefix, version) {
  const isShared = /^\/usr(\/local)?$/.test(prefix);
  return isShared ? `${prefix} ${version.split(".", 2)}` : vscode.Uri.file(prefix).fsPath;
}

/**
 * @template T
 * @param {Set<T>} before @param {Set<T>} after
 */
function differences(before, after) {
  const gone = [...before].filter((it) => !after.has(it));
  const come = [...after].filter((it) => !before.has(it));
  return [
    ...gone.map((it) => ({ kind: /** @type {const} */ ("remove"), it })),
    ...come.map((it) => ({ kind: /** @type {const} */ ("add"), it })),
  ];
}

exports.Environments = Environments;
exports.differences = differences;
