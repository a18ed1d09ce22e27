// The shapes that this extension relies on, and no more.

import type { Disposable, Event, Uri } from "vscode";

// pyroost's, from docs/reference/protocol.schema.json.

export interface EnvironmentRecord {
  id: string;
  kind: string;
  display_name: string;
  prefix: string | null;
  executable: string | null;
  base_executable: string | null;
  version: string | null;
  problem: { code: string; message: string } | null;
}

export interface Selection {
  environment: EnvironmentRecord | null;
  reason: string;
  complete: boolean;
}

export type Change =
  | { type: "snapshot" | "resync"; environments: EnvironmentRecord[] }
  | { type: "add" | "remove"; environment: EnvironmentRecord }
  | { type: "select"; workspace: string };

export interface Results {
  environments: { environments: EnvironmentRecord[] };
  refresh: { environments: EnvironmentRecord[] };
  packages: { packages: { name: string; version: string }[]; unread: string[] };
  resolve: EnvironmentRecord;
  which: Selection;
}

export interface Message {
  id?: number | null;
  result?: unknown;
  error?: { message: string; data?: { code: string } };
  params?: { id: number; change?: Change };
}

// The Python Environments extension's, as of its version 1.37.

export interface Command {
  executable: string;
  args?: string[];
}

export interface ExecInfo {
  run: Command;
  shellActivation?: Map<string, Command[]>;
  shellDeactivation?: Map<string, Command[]>;
}

export interface EnvironmentInfo {
  name: string;
  displayName: string;
  displayPath: string;
  version: string;
  environmentPath: Uri;
  sysPrefix: string;
  execInfo: ExecInfo;
  description?: string;
  tooltip?: string;
  error?: string;
}

export interface Environment extends EnvironmentInfo {
  envId: { id: string; managerId: string };
}

export interface ListChange {
  kind: "add" | "remove";
  environment: Environment;
}

export interface ChoiceChange {
  uri: Uri | undefined;
  old: Environment | undefined;
  new: Environment | undefined;
}

export interface EnvironmentManager {
  name: string;
  preferredPackageManagerId: string;
  onDidChangeEnvironments: Event<ListChange[]>;
  onDidChangeEnvironment: Event<ChoiceChange>;
  getEnvironments(scope: Uri | "all" | "global"): Promise<Environment[]>;
  refresh(): Promise<void>;
  resolve(path: Uri): Promise<Environment | undefined>;
  get(scope: Uri | undefined): Promise<Environment | undefined>;
  set(scope: Uri | Uri[] | undefined, environment?: Environment): Promise<void>;
  create(scope: Uri | Uri[] | "global"): Promise<Environment | undefined>;
  remove(environment: Environment, options?: { runHeadless?: boolean }): Promise<void>;
}

export interface Package {
  name: string;
  displayName: string;
  version: string;
  description: string;
}

export interface PackageChange {
  environment: Environment;
  manager: PackageManager;
  changes: { kind: "add" | "remove"; pkg: Package }[];
}

export interface PackageManager {
  name: string;
  onDidChangePackages: Event<PackageChange>;
  getPackages(environment: Environment): Promise<Package[]>;
  refresh(environment: Environment): Promise<void>;
  manage(environment: Environment): Promise<void>;
}

export interface Api {
  registerEnvironmentManager(it: EnvironmentManager, by: { extensionId: string }): Disposable;
  registerPackageManager(it: PackageManager, by: { extensionId: string }): Disposable;
  createPythonEnvironmentItem(info: EnvironmentInfo, manager: EnvironmentManager): Environment;
  createPackageItem(info: Package, environment: Environment, manager: PackageManager): Package;
  getEnvironments(scope: "all"): Promise<Environment[]>;
  setEnvironment(scope: Uri, environment: Environment): Promise<void>;
  getPythonProjects(): readonly { uri: Uri }[];
  getPythonProject(holding: Uri): { uri: Uri } | undefined;
  onDidChangePythonProjects: Event<unknown>;
  onDidChangeEnvironment: Event<ChoiceChange>;
}
