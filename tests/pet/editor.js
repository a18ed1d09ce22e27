// Talks to a finder as the Python Environments extension does, and prints what it heard.
// Usage: node editor.js FINDER WORKSPACE HUNG_PYTHON
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const rpc = require("vscode-jsonrpc/node");

async function main(finder, workspace, hungPython) {
  const server = spawn(finder, ["server"], { stdio: ["pipe", "pipe", "inherit"] });
  const connection = rpc.createMessageConnection(
    new rpc.StreamMessageReader(server.stdout),
    new rpc.StreamMessageWriter(server.stdin),
  );
  const seen = { environments: [], errors: [] };
  const resolves = [];
  connection.onError(([error]) => seen.errors.push(String(error)));
  connection.listen();

  const info = connection.sendRequest("info", {});
  await connection.sendRequest("configure", {
    workspaceDirectories: [workspace],
    environmentDirectories: [`${workspace}/.venv`, `${workspace}/*/.venv`],
  });
  seen.info = await info;

  const listener = connection.onNotification("environment", (record) => {
    if (record.executable && !(record.version && record.prefix)) {
      const answer = connection.sendRequest("resolve", { executable: record.executable });
      resolves.push(answer.then((resolved) => seen.environments.push(resolved)));
    } else {
      seen.environments.push(record);
    }
  });
  seen.refresh = await connection.sendRequest("refresh", {});
  listener.dispose();
  await Promise.all(resolves);
  seen.resolves = resolves.length;

  const codeOf = (request) => request.then(() => null, (error) => error.code);
  seen.unknown = await codeOf(connection.sendRequest("resolve", { executable: "/no/python" }));

  const source = new rpc.CancellationTokenSource();
  const hung = { executable: hungPython };
  const cancelled = codeOf(connection.sendRequest("resolve", hung, source.token));
  source.cancel();
  seen.cancelled = await cancelled;

  const exit = once(server, "exit");
  server.stdin.end();
  [seen.status] = await exit;
  connection.dispose();
  console.log(JSON.stringify(seen));
}

main(...process.argv.slice(2));
