// Drives the gateway with an official TypeScript client, in front of the filesystem server.
// Usage: node client.mjs NODE_MODULES ERA FOLDER TALLYSTICK SERVER...
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const [modules, era, folder, tallystick, ...server] = process.argv.slice(2);
const require = createRequire(join(modules, "x.js"));
const legacy = era === "legacy";
const { Client } = require(legacy ? "@modelcontextprotocol/sdk/client/index.js" : "@modelcontextprotocol/client");
const { StdioClientTransport } = require(legacy ? "@modelcontextprotocol/sdk/client/stdio.js" : "@modelcontextprotocol/client/stdio");

const client = new Client({ name: "test", version: "1" }, legacy ? {} : { versionNegotiation: { mode: "auto" } });
const errors = [];
client.onerror = (error) => errors.push(error);
await client.connect(new StdioClientTransport({ command: tallystick, args: ["mcp", "--", ...server], env: process.env }));
await client.listTools(); // so that results are checked against output schemas
if (!legacy) console.log(client.getNegotiatedProtocolVersion());

const call = (name, args, options) =>
  legacy ? client.callTool({ name, arguments: args }, undefined, options) : client.callTool({ name, arguments: args }, options);
const write = (name, options) => call("write_file", { path: join(folder, name), content: name }, options);

async function approve() {
  for (; ; await sleep(20)) {
    const [request] = execFileSync(tallystick, ["pending", "--format", "json"], { encoding: "utf8" }).split("\n");
    if (request) return execFileSync(tallystick, ["approve", "--yes", JSON.parse(request).id], { stdio: "ignore" });
  }
}

const denied = await call("move_file", { source: "a", destination: "b" });
assert.equal(denied.isError, true);
assert.match(denied.content[0].text, /denied/);

const [approved] = await Promise.all([write("approved"), approve()]);
assert.ok(!approved.isError, JSON.stringify(approved));
assert.match(approved._meta["tallystick/authorization_id"], /^[0-9a-f-]{36}$/);

const allowed = await call("read_text_file", { path: join(folder, "approved") });
assert.equal(allowed.content[0].text, "approved");

await assert.rejects(write("retried", { timeout: 1000 }), /timed out/i);
await client.listTools(); // the gateway has now read the cancellation
await approve();
assert.ok(!existsSync(join(folder, "retried")));
assert.ok(!(await write("retried")).isError);
assert.equal(readFileSync(join(folder, "retried"), "utf8"), "retried");

const abort = new AbortController();
await assert.rejects(write("cancelled", { signal: abort.signal, onprogress: () => abort.abort() }));
await client.listTools();
await approve();

await client.close();
assert.ok(!existsSync(join(folder, "cancelled")));
assert.deepEqual(errors, []);
