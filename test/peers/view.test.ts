// The page of `ljd view`, in Debian's Chromium.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { appendFileSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import puppeteer from "puppeteer-core";
import { freeAddress, scratch, until } from "../support/basics.ts";
import { FAKETIME_LIBRARY } from "../support/clock.ts";
import { post, relay } from "../support/ljd.ts";
import { logs } from "../support/otlp.ts";
import { cardOfDeadDevice, damage, MARKUP, startView } from "../support/view.ts";

const downloads = scratch();
let browser;
let view;

before(async () => {
  view = await startView(undefined, await cardOfDeadDevice());
  browser = await puppeteer.launch({
    executablePath: "/usr/bin/chromium",
    pipe: true,
    timeout: 120_000,
    // Its sandbox refuses root, and it must not look for its maker's servers.
    args: ["--no-sandbox", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
    downloadBehavior: { policy: "allow", downloadPath: downloads },
  });
});

after(async () => {
  await browser?.close();
  await view?.stop();
});

/** The test fails if the page throws, breaks its content policy, or asks another server for anything. */
async function open(t, url, viewport = { width: 1280, height: 800 }) {
  const page = await browser.newPage();
  const problems = [];
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && problems.push(message.text()));
  page.on("request", (sent) => sent.url().startsWith(url.split("?")[0]) || problems.push(sent.url()));
  t.after(async () => {
    await page.close();
    assert.deepEqual(problems, []);
  });
  await page.setViewport(viewport);
  await page.goto(url);
  const texts = (selector) => page.$$eval(selector, (found) => found.map((each) => each.textContent));
  const shows = async (selector, pattern) => {
    let text;
    const matches = async () => {
      text = (await texts(selector)).join("\n");
      return pattern.test(text);
    };
    await until(matches, () => `${pattern} in ${selector}, not ${text}`);
  };
  return { page, texts, shows };
}

test("the first view has the timeline, its marks, the newest lines, the services and the sinks", async (t) => {
  const { page, texts, shows } = await open(t, view.url);
  await shows("#total", /^600 lines$/);
  await shows("#legend", /^error 60info 540$/);
  await shows(".pin.boot", /^↑\n↑$/);
  await shows("#services .name", /^gps\nmodem$/);
  await shows("#delivery", /sink cloud: stopped.*600\spending/);
  await shows("#lines .message", /^fix \(599\)port=tty599\n/);
  assert.ok((await texts("#lines .message"))[9].startsWith(MARKUP));
  assert.equal(await page.$("#lines img, #lines b"), null);

  await until(async () => {
    await page.$eval("#lines-end", (end) => end.scrollIntoView());
    return (await texts("#lines-end"))[0] === "There are no older lines.";
  });
  assert.equal((await texts("#lines > li")).length, 600);
});

test("a drag narrows the lines, the address holds the view, and Back undoes it", async (t) => {
  const { page, shows } = await open(t, view.url);
  await shows("#total", /^600 lines$/);
  await page.select("#severity", "error");
  await shows("#total", /^60 lines$/);
  const { x, y, width } = await (await page.$(".u-over")).boundingBox();
  await page.mouse.move(x + width * 0.105, y + 40);
  await page.mouse.down();
  await page.mouse.move(x + width * 0.14, y + 40);
  await page.mouse.up();
  const narrowed = /^No carrier \(80\).*\nNo carrier \(70\).*$/;
  await shows("#lines .message", narrowed);

  const address = page.url();
  await page.goBack();
  await shows("#total", /^60 lines$/);
  await (await open(t, address)).shows("#lines .message", narrowed);
});

test("the keyboard alone searches, opens a line, shows its neighbours and exports", async (t) => {
  const { page, shows } = await open(t, view.url);
  await page.keyboard.type("/CARRIER (250\n");
  await shows("#lines mark", /^carrier \(250$/);
  await page.keyboard.press("Escape");
  await page.keyboard.type("j\n");
  await shows(".details dl", /porttty250.*servicemodem.*boot0{15}7/);
  await page.keyboard.type("n");
  await shows(".neighbours .message", /^fix \(255\)(.*\n){5}No carrier \(250\)(.*\n){5}fix \(245\)/);
  await page.keyboard.type("e");
  await until(() => readdirSync(downloads).includes("logjet.jsonl"));
  const exported = () => readFileSync(join(downloads, "logjet.jsonl"), "utf8");
  assert.equal(JSON.parse(await until(exported)).message, "No carrier (250)");
  await page.reload();
  await shows(".details pre", /^No carrier \(250\)$/);
});

test("a bad expression is explained, and a service and a boot can be chosen", async (t) => {
  const { page, shows } = await open(t, `${view.url}?q=(&regex=1`);
  await shows("#lines-end", /^search: /);
  await page.waitForSelector('#services[aria-busy="false"]');
  await page.keyboard.type("x");
  await shows("#total", /^600 lines$/);
  await shows("#services .name", /modem/);
  await page.locator(".share:nth-child(2)").click();
  await shows("#boot", /Boot -1/);
  await page.select("#boot", "0000000000000007");
  await shows("#total", /^30 lines$/);
});

test("Live shows a line as it arrives, and a new search hangs up on the old one", async (t) => {
  const device = relay(t);
  await device.start();
  await device.store(logs("before"));
  const { page, shows } = await open(t, `${(await startView(t, device.spool)).url}?live=1`);
  await shows("#lines .message", /^before$/);
  await device.store(logs("after"));
  await shows("#lines .message", /^after\nbefore$/);

  const cancelled = [];
  page.on("requestfailed", (sent) => cancelled.push(sent.url()));
  await page.keyboard.type("/bef\n");
  await until(() => cancelled.some((url) => url.includes("follow=1")));
  await shows("#lines .message", /^before$/);
});

/** A real daemon loses lines to a full spool, finds a gap in a file, and has its clock set. Then its card is damaged. */
async function cardOfTroubledDevice(t) {
  const [file, offset] = ["app.log", "offset"].map((name) => join(scratch(), name));
  const setClock = (offsetSeconds) => {
    writeFileSync(`${offset}.new`, `${offsetSeconds}\n`);
    renameSync(`${offset}.new`, offset);
  };
  const env = {
    LD_PRELOAD: FAKETIME_LIBRARY,
    FAKETIME_TIMESTAMP_FILE: offset,
    FAKETIME_NO_CACHE: "1",
    FAKETIME_DONT_FAKE_MONOTONIC: "1",
    NO_FAKE_STAT: "1",
  };
  const listen = freeAddress();
  const box = relay(t, {
    "file.max-total": "1MiB",
    "file.on-full": "drop-oldest",
    inputs: [
      { type: "otlp-http", listen },
      { type: "tail", paths: [file], start: "end" },
    ],
    sinks: [{ name: "cloud", type: "otlp", url: freeAddress() }],
  });
  setClock("-19000");
  writeFileSync(file, "");
  const first = await box.start({ env });
  appendFileSync(file, "first\n");
  await until(async () => (await box.messages()).includes("first"));
  await first.stop();
  renameSync(file, `${file}.1`);
  writeFileSync(file, "");
  for (const name of readdirSync(join(box.spool, "inputs"))) writeFileSync(join(box.spool, "inputs", name), "");

  const daemon = await box.start({ env });
  const store = (body) => post(listen, logs({ body, timeUnixNano: `${Date.now()}000000` }));
  while ((await box.status()).sinks[0].lost === 0) await store(randomBytes(100_000).toString("base64"));
  setClock("+0");
  for (const body of ["spoilt", "last words"]) await store(body);
  await daemon.stop();
  damage(box.spool, "spoilt");
  return box.spool;
}

test("a real daemon's loss, gap and clock step, and damage, are marked at their true times", async (t) => {
  const startedAt = Date.now();
  const card = await cardOfTroubledDevice(t);
  const [since, until] = [startedAt - 60_000, Date.now() + 60_000].map((time) => new Date(time).toISOString());
  const { page, shows } = await open(t, `${(await startView(t, card)).url}?since=${since}&until=${until}`);
  const symbols = { loss: /−/, gap: /\?/, "clock-step": /±/, damage: /!/ };
  for (const [kind, symbol] of Object.entries(symbols)) await shows(`.pin .${kind}`, symbol);
  await shows("#events .event", /Lost \d+ log records? for sink "cloud".*: dropped to make room/);
  await shows("#events .event", /checkpoints are damaged/);
  await shows("#events .event", /The clock stepped forward by 5 hours/);
  await shows("#events .event", /cannot be read: a block's checksum is wrong/);

  await page.click(".pin .clock-step");
  await page.waitForFunction((old) => !location.search.includes(old), {}, since);
  await shows("#lines .message", /^last words/);
});

test("it fits a phone, and is dark when the system is", async (t) => {
  const { page, shows } = await open(t, view.url, { width: 360, height: 740, isMobile: true, hasTouch: true });
  await shows("#lines .message", /fix/);
  assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 360);
  await page.tap("#show-sidebar");
  await page.waitForSelector("#delivery .card", { visible: true });
  await page.locator(".share:nth-child(2)").click();
  await page.waitForSelector("#lines .error", { visible: true });

  const hasBackground = (colour) =>
    page.waitForFunction(`getComputedStyle(document.body).backgroundColor === "${colour}"`);
  await hasBackground("rgb(255, 255, 255)");
  await page.emulateMediaFeatures([{ name: "prefers-color-scheme", value: "dark" }]);
  await hasBackground("rgb(17, 20, 26)");
});
