import { once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { diskFiles } from "../../src/system/files.ts";
import { scratch, until } from "./basics.ts";
import { LJD, launch } from "./ljd.ts";
import { logsOf } from "./otlp.ts";
import { ARRIVAL, newRecord, openStore } from "./store.ts";

export const START_MS = Date.UTC(2025, 2, 4, 10);
export const MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>';

/**
 * The card of a dead device: a line a second for ten minutes, over two boots of five. Every tenth line is an error of
 * `modem`, and the rest are of `gps`. Line 590 is markup.
 */
export async function cardOfDeadDevice() {
  const directory = scratch();
  const { store } = await openStore(diskFiles, { directory, readers: ["cloud"], codec: "none", segmentBytes: 1 << 20 });
  for (let minute = 0; minute < 10; minute++) {
    const appends = Array.from({ length: 60 }, (_, index) => {
      const second = minute * 60 + index;
      const [wallMs, isError] = [START_MS + second * 1000, second % 10 === 0];
      const line = {
        body: second === 590 ? MARKUP : `${isError ? "No carrier" : "fix"} (${second})`,
        timeUnixNano: `${wallMs}000000`,
        severityNumber: isError ? 17 : 9,
        attributes: { port: `tty${second}` },
      };
      const arrival = { ...ARRIVAL, bootId: minute < 5 ? 7n : 8n, uptimeMs: (second % 300) * 1000, wallMs };
      const record = newRecord({ ...line, attributes: [] }, "logs", arrival);
      return store.append({ ...record, payload: logsOf([line], { "service.name": isError ? "modem" : "gps" }) });
    });
    await Promise.all(appends);
  }
  await store.close();
  return directory;
}

/** Spoils one byte of the line that has this text. */
export function damage(directory, text) {
  const segments = readdirSync(directory).flatMap((name) => (name.endsWith(".logjet") ? join(directory, name) : []));
  const path = segments.find((each) => readFileSync(each).includes(text));
  const bytes = readFileSync(path);
  bytes[bytes.indexOf(text)] ^= 0xff;
  writeFileSync(path, bytes);
}

export async function request(url, options = {}) {
  const [response] = await once(get(url, { agent: false, ...options }), "response");
  const body = Buffer.concat(await response.toArray());
  return { status: response.statusCode, headers: response.headers, body, text: body.toString() };
}

/** The values of the parts of an answer. */
export async function valuesAt(url) {
  const { status, text } = await request(url);
  if (status !== 200) throw new Error(`${status}: ${text}`);
  return text
    .trim()
    .split("\n")
    .flatMap((line) => (JSON.parse(line).value ? [JSON.parse(line).value] : []));
}

export async function startView(t, ...args) {
  const running = launch(t, [...LJD, "view", ...args]);
  const [url] = await until(
    () => /^http\S+(?=\n)/.exec(running.stdout),
    () => `an address, not ${running.stderr}`,
  );
  const values = (name, parameters) => valuesAt(`${url}api/${name}?${new URLSearchParams(parameters)}`);
  return Object.assign(running, {
    url,
    ask: async (name, parameters) => (await values(name, parameters)).at(-1),
    lines: async (parameters) => (await values("lines", parameters)).flatMap(({ lines }) => lines),
  });
}
