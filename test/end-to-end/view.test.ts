import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { bundledPackages } from "../../build/bundle.ts";
import { pageAttachments } from "../../build/page.ts";
import { isOwnHost } from "../../src/view/access.ts";
import { numbered, scratch, until } from "../support/basics.ts";
import { httpCollector } from "../support/collector.ts";
import { ljd, relay } from "../support/ljd.ts";
import { logs } from "../support/otlp.ts";
import { cardOfDeadDevice, damage, request, START_MS, startView } from "../support/view.ts";

const messagesOf = (lines) => lines.map(({ message }) => message);
const sum = (counts) => counts.reduce((total, count) => total + count, 0);
const iso = (second) => new Date(START_MS + second * 1000).toISOString();
const contentsOf = (directory) => readdirSync(directory).map((name) => [name, readFileSync(join(directory, name))]);

test("a copied spool is served with no daemon and no configuration", async (t) => {
  const card = await cardOfDeadDevice();
  const before = contentsOf(card);
  const view = await startView(t, card);
  const { origin } = new URL(view.url);

  await t.test("on loopback, and only to a request with the token and this machine's name", async () => {
    assert.match(view.url, /^http:\/\/127\.0\.0\.1:\d+\/[\da-f]{32}\/$/);
    const questions = ["lines", "volume", "history", "services", "delivery", "export"].map((name) => `api/${name}`);
    for (const path of ["", "main.js", "style.css", ...questions]) {
      assert.equal((await request(`${origin}/${path}`)).status, 403, path);
      assert.equal((await request(`${origin}/${"0".repeat(32)}/${path}`)).status, 403, path);
      assert.equal((await request(view.url + path, { headers: { host: "example.com" } })).status, 403, path);
      const { status, headers } = await request(view.url + path);
      assert.equal(status, 200, path);
      assert.match(headers["content-security-policy"], /^default-src 'none'; script-src 'self';/);
    }
    assert.equal((await request(view.url, { method: "POST" })).status, 405);
    assert.equal((await request(`${view.url}logjet.node`)).status, 404);
    assert.equal(origin + (await request(`${view.url.slice(0, -1)}?q=a`)).headers.location, `${view.url}?q=a`);
    assert.match((await request(view.url)).text, /^<!doctype html>/);
  });

  await t.test("its pages of lines join up, newest first", async () => {
    const first = await view.lines({ limit: 250 });
    const rest = await view.lines({ limit: 1000, from: first.at(-1).place });
    assert.deepEqual(
      [...first, ...rest].map(({ fields }) => fields[0][1]),
      numbered(600, "tty")
        .map((text) => text.replace(" ", ""))
        .reverse(),
    );
    assert.deepEqual(messagesOf(await view.lines({ at: rest[0].place, limit: 2 })), ["fix (349)", "fix (348)"]);
    const later = await view.lines({ from: rest[0].place, direction: "forward", limit: 1 });
    assert.deepEqual(messagesOf(later), ["No carrier (350)"]);
  });

  await t.test("a search is plain text in any letter case, unless it is said to be an expression", async () => {
    assert.deepEqual(messagesOf(await view.lines({ q: "no CARRIER (20)" })), ["No carrier (20)"]);
    assert.deepEqual(messagesOf(await view.lines({ q: "\\(1[12]\\)", regex: 1 })), ["fix (12)", "fix (11)"]);
    assert.deepEqual(await view.lines({ q: "/fix/" }), []);
  });

  await t.test("the filters combine, and an export is what cat prints", async () => {
    const { boots } = await view.ask("history");
    const numbers = boots.map(({ number }) => number);
    assert.deepEqual(numbers, [-1, 0]);
    assert.equal((await view.lines({ boot: boots[0].id, service: "modem", since: iso(100) })).length, 20);
    const exported = await request(`${view.url}api/export?severity=error&until=${iso(100)}`);
    const printed = await ljd(["cat", card, "--json", "--severity", "error", "--until", iso(100)]);
    assert.equal(printed.lines.length, 11);
    assert.equal(exported.text, printed.stdout);
  });

  await t.test("the timeline and the services count every line", async () => {
    const { start, step, counts } = await view.ask("volume", { buckets: 10 });
    assert.deepEqual([start, step, counts.error, sum(counts.info)], [START_MS, 60_000, Array(10).fill(6), 540]);
    const narrow = await view.ask("volume", { buckets: 7, since: iso(10), until: iso(30) });
    assert.deepEqual([sum(narrow.counts.error), sum(narrow.counts.info)], [3, 18]);
    assert.deepEqual((await view.ask("volume", { since: iso(30), until: iso(10) })).counts, {});
    const services = (await view.ask("services")).map(({ name, lines }) => `${name} ${lines}`);
    assert.deepEqual(services, ["gps 540", "modem 60"]);
  });

  await t.test("its sinks are described from its own files", async () => {
    const { summary, parts } = await view.ask("delivery");
    assert.equal(summary, "Records are NOT getting out: ljd is not running.");
    assert.equal(parts[0].title, "sink cloud: stopped");
    assert.deepEqual(parts[0].details, ["0 delivered, 600 pending, 0 skipped, 0 quarantined, 0 lost"]);
  });

  await t.test("a bad parameter is named", async () => {
    for (const [search, pattern] of Object.entries({
      "lines?q=(&regex=1": /^search: /,
      "lines?from=x": /^from: /,
      "lines?limit=1000000": /^limit: /,
      "volume?buckets=1000000": /^buckets: /,
      "services?boot=x": /^boot: /,
      "export?since=soon": /^since: /,
    })) {
      const { status, text } = await request(`${view.url}api/${search}`);
      assert.equal(status, 400, search);
      assert.match(text, pattern);
    }
  });

  assert.equal(await view.stop(), 0);
  assert.deepEqual(contentsOf(card), before);
});

test("boots are marked, and so is damage inside a block", async (t) => {
  const card = await cardOfDeadDevice();
  damage(card, "fix (125)");
  const view = await startView(t, card);
  const kinds = async (parameters) => (await view.ask("history", parameters)).marks.map(({ kind }) => kind);
  assert.deepEqual(await kinds(), ["boot", "boot"]);
  assert.deepEqual(await kinds({ thorough: true }), ["boot", "damage", "boot"]);
  assert.deepEqual(await kinds(), ["boot", "damage", "boot"]);
});

test("beside a daemon, it follows new lines, and describes each sink as status does", async (t) => {
  const collector = await httpCollector(t, { down: true });
  const sinks = [{ name: "cloud", type: "otlp", url: collector.url, budget: { daily: "1MiB" } }];
  const device = relay(t, { sinks });
  await device.start();
  await device.store(logs("before"));
  await device.run("pause", "cloud");
  const view = await startView(t, device.spool);

  const [{ title, details, quotas }] = (await view.ask("delivery")).parts;
  const { stdout } = await device.run("status");
  for (const line of [title, ...details]) assert.ok(stdout.replace(/\s+/g, " ").includes(line), line);
  assert.match(title, /^sink cloud: paused/);
  assert.equal(quotas[0].name, "daily");

  const [{ place }] = await view.lines();
  const [response] = await once(get(`${view.url}api/lines?follow=1&from=${place}`), "response");
  t.after(() => response.destroy());
  let received = "";
  response.on("error", () => {}).on("data", (bytes) => (received += bytes));
  await device.store(logs("after"));
  await until(() => received.includes('"message":"after"'));
  assert.doesNotMatch(received, /before/);
});

test("lines that an unset clock dated do not squeeze the timeline", async (t) => {
  const device = relay(t);
  await device.start();
  const at = (ms) => ({ body: "line", timeUnixNano: `${ms}000000` });
  await device.store(logs([at(5000), at(START_MS), at(START_MS + 9000)]));
  const view = await startView(t, "-c", device.config);
  const { start, step, undatedUntil } = await view.ask("volume", { buckets: 10 });
  assert.deepEqual([start, step], [START_MS, 1000]);
  assert.equal((await view.lines({ until: new Date(undatedUntil).toISOString() })).length, 1);
});

test("a trace's id finds its lines", async (t) => {
  const device = relay(t);
  await device.start();
  await device.store(logs(["other", { body: "traced", traceId: Buffer.alloc(16, 0xab) }]));
  const view = await startView(t, device.spool);
  assert.deepEqual(messagesOf(await view.lines({ q: "ab".repeat(16) })), ["traced"]);
});

test("a path without a spool, or an address in use, is refused with the reason", async (t) => {
  assert.match((await ljd(["view", scratch()])).stderr, /there is no spool in/);
  const card = await cardOfDeadDevice();
  const { host } = new URL((await startView(t, card)).url);
  const { status, stderr } = await ljd(["view", card, "--listen", host]);
  assert.equal(status, 1);
  assert.match(stderr, /cannot listen on 127\.0\.0\.1:\d+: /);
});

test("a host name passes only if no other site can have it", () => {
  for (const host of ["localhost:9", "LOCALHOST", "127.0.0.1:80", "[::1]:9"]) assert.ok(isOwnHost(host, "::1"), host);
  for (const host of [undefined, "", "localhost.example.com", "127.0.0.1.example.com:9", "a@localhost", "example.com"])
    for (const listeningOn of ["127.0.0.1", "0.0.0.0"]) assert.ok(!isOwnHost(host, listeningOn), host);
  assert.ok(isOwnHost("192.0.2.7:9", "0.0.0.0") && isOwnHost("van7:9", "Van7") && !isOwnHost("192.0.2.7:9", "::1"));
});

test("the page adds less than 100 KB, and its library is among the release's components", async () => {
  assert.ok(sum(Object.values(pageAttachments()).map(({ length }) => length)) < 100_000);
  assert.ok((await bundledPackages()).some((directory) => directory.endsWith("/uplot")));
});
