// A client of `pyroost daemon run --stdio`, whose protocol is in docs/reference/protocol.md.
//
// It starts the daemon when one is needed, so a crash costs only a second try. One that has
// frozen is killed, and is then like one that crashed.

const { spawn } = require("node:child_process");
const { homedir } = require("node:os");

/** @import { Change, Message, Results } from "./types" */

/** In milliseconds. The daemon answers within 11 s, but a busy machine is slow to start it. */
const PATIENCE = 30_000;
const FIRST_PAUSE = 500;
const LONGEST_PAUSE = 60_000;
/** The daemon refuses more than 64 requests at once, of which subscriptions take a few. */
const MAX_IN_FLIGHT = 48;

/** The daemon ended, or never started, so a new one may yet answer. */
class Gone extends Error {}

/** One run of the daemon. */
class Connection {
  /** @type {Gone | undefined} */
  ending;
  began = Date.now();
  /** @type {Map<number, (message: Message | Gone) => void>} */
  #listeners = new Map();
  #lastId = 0;
  #unread = Buffer.alloc(0);
  #child;

  /** @param {string} program @param {(line: string) => void} log */
  constructor(program, log) {
    // Not in a project, since Windows looks for a program in the current folder first.
    const options = { cwd: homedir(), windowsHide: true };
    this.#child = spawn(program, ["daemon", "run", "--stdio"], options);
    this.#child.on("error", (error) => this.close(`cannot start ${program}: ${error.message}`));
    this.#child.on("exit", (status, signal) => this.close(`${program} ended: ${signal ?? status}`));
    this.#child.stdin.on("error", () => {}); // its exit says more
    this.#child.stderr.on("data", (data) => log(String(data).trimEnd()));
    this.#child.stdout.on("data", (data) => {
      try {
        this.#read(data);
      } catch (error) {
        this.close(`cannot read what ${program} sent: ${error}`, "SIGKILL");
      }
    });
  }

  /**
   * Send a request. `hear` gets its notifications, and at last its answer or the ending.
   * Returns a function that cancels it.
   * @param {string} method @param {object} params @param {(message: Message | Gone) => void} hear
   */
  send(method, params, hear) {
    const id = ++this.#lastId;
    this.#listeners.set(id, hear);
    this.#write({ id, method, params });
    return () => {
      if (this.#listeners.delete(id)) this.#write({ method: "$/cancelRequest", params: { id } });
    };
  }

  /** @param {string} reason @param {NodeJS.Signals} [signal] */
  close(reason, signal) {
    if (this.ending) return;
    this.ending = new Gone(reason);
    this.#child.stdin.end(); // at which it exits, with its workers
    if (signal) this.#child.kill(signal);
    const listeners = [...this.#listeners.values()];
    this.#listeners.clear();
    for (const hear of listeners) hear(this.ending);
  }

  /** @param {object} message */
  #write(message) {
    const body = JSON.stringify({ jsonrpc: "2.0", ...message });
    this.#child.stdin.write(`Content-Length: ${Buffer.byteLength(body)}\r\n\r\n${body}`);
  }

  /** @param {Buffer} data */
  #read(data) {
    this.#unread = Buffer.concat([this.#unread, data]);
    for (let gap; (gap = this.#unread.indexOf("\r\n\r\n")) >= 0; ) {
      const header = this.#unread.toString("latin1", 0, gap);
      const end = gap + 4 + Number(/Content-Length: (\d+)/.exec(header)?.[1]);
      if (this.#unread.length < end) return;
      /** @type {Message} */
      const message = JSON.parse(this.#unread.toString("utf8", gap + 4, end));
      this.#unread = this.#unread.subarray(end);
      const hear = this.#listeners.get(message.id ?? message.params?.id ?? 0);
      if (message.id) this.#listeners.delete(message.id);
      hear?.(message);
    }
  }
}

/** pyroost's answers for one window, from whichever run of the daemon is alive. */
class Daemon {
  /** @type {Connection | undefined} */
  #connection;
  /** @type {string[]} */
  #workspaces = [];
  /** @type {Set<Promise<unknown>>} */
  #inFlight = new Set();
  #unsubscribe = () => {};
  #isDisposed = false;
  #program;
  #log;
  #patience;

  /** @param {() => string} program @param {(line: string) => void} log */
  constructor(program, log, patience = PATIENCE) {
    this.#program = program;
    this.#log = log;
    this.#patience = patience;
  }

  /**
   * @template {keyof Results} Method
   * @param {Method} method
   * @returns {Promise<Results[Method]>}
   */
  async request(method, params = {}) {
    // oxlint-disable-next-line no-await-in-loop -- another may take the place that comes free
    while (this.#inFlight.size >= MAX_IN_FLIGHT) await Promise.race(this.#inFlight);
    const answer = this.#ask(method, params).catch((error) => {
      if (error instanceof Gone) return this.#ask(method, params);
      throw error;
    });
    /** @type {Promise<unknown>} */
    const over = answer.catch(() => {}).then(() => this.#inFlight.delete(over));
    this.#inFlight.add(over);
    return /** @type {Results[Method]} */ (await answer);
  }

  /**
   * Answer for these workspaces from now on, and tell of each change in them or on the machine.
   * After a crash it subscribes again, which begins with a new snapshot.
   * @param {string[]} workspaces @param {(change: Change) => void} tell
   */
  follow(workspaces, tell, pause = FIRST_PAUSE) {
    this.#unsubscribe();
    this.#workspaces = workspaces;
    const began = Date.now();
    this.#unsubscribe = this.#connect().send("subscribe", { workspaces, watch: true }, (news) => {
      if (!(news instanceof Gone) && news.params) {
        if (news.params.change) tell(news.params.change);
        return;
      }
      this.#log(news instanceof Gone ? news.message : `cannot subscribe: ${news.error?.message}`);
      const wait = Date.now() - began > LONGEST_PAUSE ? FIRST_PAUSE : pause;
      const next = Math.min(2 * wait, LONGEST_PAUSE);
      const timer = setTimeout(() => this.follow(workspaces, tell, next), wait);
      this.#unsubscribe = () => clearTimeout(timer);
    });
  }

  /** End this run of the daemon. Another starts if one is needed. */
  restart() {
    this.#connection?.close("starting pyroost again");
  }

  dispose() {
    this.#isDisposed = true;
    this.#unsubscribe();
    this.#connection?.close("the window is closing");
  }

  /** @param {string} method @param {object} params */
  #ask(method, params) {
    return new Promise((resolve, reject) => {
      const connection = this.#connect();
      const giveUp = () => connection.close(`no answer to ${method}`, "SIGKILL");
      const timer = setTimeout(giveUp, this.#patience);
      connection.send(method, { workspaces: this.#workspaces, ...params }, (answer) => {
        clearTimeout(timer);
        if (answer instanceof Gone) return reject(answer);
        // An upgrade may have replaced its files. A new daemon that fails so is left alone.
        const isOld = Date.now() - connection.began > LONGEST_PAUSE;
        if (isOld && answer.error?.data?.code === "internal-error") {
          connection.close(answer.error.message);
          reject(connection.ending);
        } else if (answer.error) reject(new Error(answer.error.message));
        else resolve(answer.result);
      });
    });
  }

  #connect() {
    if (this.#isDisposed) throw new Error("the window is closing");
    if (!this.#connection || this.#connection.ending) {
      this.#connection = new Connection(this.#program(), this.#log);
    }
    return this.#connection;
  }
}

exports.Daemon = Daemon;
exports.Gone = Gone;
