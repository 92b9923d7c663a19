import { Scalar, visit, Document as Yaml } from "yaml";
import { type Components, configSchema, phrase } from "../config/config.ts";
import { ConfigError } from "../config/document.ts";
import { Invalid, type Problem, type ValueOf, validate } from "../options/schema.ts";
import { readText } from "../options/values.ts";
import { printable } from "../system/text.ts";

/** `FILE:LINE`. */
export type Origin = string;

/** A component or a condition, as it will be written. Keys that are undefined are left out. */
export type Entry = Record<string, unknown>;

/** A part of the other tool's configuration. */
interface Source {
  origin: Origin;
  /** Of the setting in it that has this value. */
  originOf?(value: unknown): Origin | undefined;
}

type List = "inputs" | "filters" | "sinks" | "extensions";

/** What has no equivalent here, or is wrong in the first place. */
export class CannotImport extends Error {
  constructor(origin: Origin, message: string) {
    super(`${origin}: ${message}`);
  }
}

/** Stands around the name of a variable, in a value that is to have `${env:NAME}` there. */
export const VARIABLE = "\uf8ff";

/** A logjet configuration in the making, which knows where each part came from. */
export class Draft {
  readonly #keys = new Map<string, unknown>();
  readonly #sources = new Map<string, Source>();
  readonly #notes = new Set<string>();
  readonly #problems: string[] = [];

  get notes(): string[] {
    return [...this.#notes];
  }

  get hasProblems(): boolean {
    return this.#problems.length > 0;
  }

  get isEmpty(): boolean {
    return this.#keys.size === 0;
  }

  has(list: List): boolean {
    return this.#keys.has(list);
  }

  set(key: string, value: unknown, origin: Origin): void {
    if (value === undefined) return;
    this.#keys.set(key, plain(value));
    this.#sources.set(key, { origin });
  }

  add(list: List, source: Source, ...entries: (Entry | string)[]): void {
    for (const entry of entries) {
      const earlier = (this.#keys.get(list) ?? []) as unknown[];
      // Each sink needs a name of its own.
      const alike = earlier.filter(
        (each) => list === "sinks" && (each as Map<string, unknown>).get("type") === (entry as Entry).type,
      );
      const named =
        alike.length > 0 ? { name: `${(entry as Entry).type}-${alike.length + 1}`, ...(entry as Entry) } : entry;
      this.#sources.set(`${list}.${earlier.length}`, source);
      this.#keys.set(list, [...earlier, plain(named)]);
    }
  }

  note(origin: Origin, text: string): void {
    this.#notes.add(`${origin}: ${text}`);
  }

  /** A problem in one part does not hide those in the others. */
  attempt(convert: () => void): void {
    try {
      convert();
    } catch (error) {
      if (!(error instanceof CannotImport)) throw error;
      this.#problems.push(error.message);
    }
  }

  /** The keys, once they have passed the checks of any configuration. Throws a `ConfigError`. */
  finish(builtIn: Components): Map<string, unknown> {
    const components = ((this.#keys.get("extensions") ?? []) as string[]).reduce(
      (all, each) => all.extendedBy(each),
      builtIn,
    );
    const result = validate(configSchema(components), this.#keys);
    for (const problem of "problems" in result ? result.problems : problemsOfInputs(result.value, components)) {
      const value = valueAt(this.#keys, problem.path);
      const source = [problem.path.slice(0, 2), problem.path, problem.path.slice(0, 1)]
        .map((path) => this.#sources.get(path.join(".")))
        .find(Boolean);
      const origin = source?.originOf?.(value) ?? source?.origin ?? "ljd";
      // What a file or a variable holds can be known only on the device.
      if (problem.message.startsWith("cannot read")) this.note(origin, `${problem.message}; the device must have it`);
      else if (!JSON.stringify(value ?? "").includes(VARIABLE)) this.#problems.push(`${origin}: ${phrase(problem)}`);
    }
    if (this.#problems.length > 0) throw new ConfigError([...new Set(this.#problems)]);
    return this.#keys;
  }

  toYaml(): string[] {
    const yaml = new Yaml(this.#keys, { aliasDuplicateObjects: false });
    const isDelicate = /\$\{(env|file):|[\n\t\u00a0]/;
    visit(yaml, {
      Scalar(_, scalar) {
        if (isDelicate.test(String(scalar.value))) scalar.type = Scalar.QUOTE_DOUBLE;
      },
    });
    // Text that only looks like a substitution is escaped, and so stays text.
    const text = yaml
      .toString({ lineWidth: 0, singleQuote: true, doubleQuotedAsJSON: true })
      .replace(/\$(?=\{(env|file):)/g, "\\x24")
      .replaceAll("\u00a0", "\\_")
      .replace(new RegExp(`${VARIABLE}(\\w+)${VARIABLE}`, "g"), "${env:$1}");
    return [...this.notes.map((note) => `# ${printable(note)}`), ...text.trimEnd().split("\n")];
  }
}

/** Those that show only beside the rest, such as tailing a file that a sink writes. */
function problemsOfInputs(
  { inputs = [], sinks = [], log }: ValueOf<ReturnType<typeof configSchema>>,
  { parsers }: Components,
): Problem[] {
  const ownFiles = [...(log.file ? [log.file] : []), ...sinks.flatMap(({ writes }) => writes)];
  return inputs.flatMap(({ check }, index) => {
    try {
      check({ patternDirs: [], parsers, ownFiles });
      return [];
    } catch (error) {
      if (!(error instanceof Invalid)) throw error;
      return { path: ["inputs", String(index)], message: error.message };
    }
  });
}

/** In the shapes that a file is read into. */
function plain(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(plain);
  if (typeof value !== "object" || value === null) return value;
  const entries = (value instanceof Map ? [...value] : Object.entries(value)).map(
    ([key, each]) => [key, plain(each)] as const,
  );
  return new Map(entries.filter(([, each]) => each !== undefined && !(each instanceof Map && each.size === 0)));
}

function valueAt(root: unknown, path: string[]): unknown {
  return path.reduce(
    (holder, key) => (holder instanceof Map ? holder.get(key) : (holder as unknown[] | undefined)?.[Number(key)]),
    root,
  );
}

export function readSource(file: string, origin: Origin): string {
  try {
    const text = readText(file)
      .replace(/\r\n?/g, "\n")
      .replace(/^\ufeff/gm, "");
    if (text.includes("\0")) throw new Invalid(`${file} is not UTF-8 text; if it is UTF-16, save it again as UTF-8`);
    const bad = text.split("\n").findIndex((line) => line.includes("\ufffd") && !/^\s*#/.test(line));
    if (bad >= 0) throw new CannotImport(`${file}:${bad + 1}`, "a byte is not UTF-8; save the file as UTF-8");
    const curly = text
      .split("\n")
      .findIndex((line) => /^\s*(\S+\s+)?[\u201c\u2018].*[\u201d\u2019]\s*$/.test(line) && !/^\s*#/.test(line));
    if (curly >= 0) throw new CannotImport(`${file}:${curly + 1}`, "a value is in curly quotes; use straight ones");
    return text;
  } catch (error) {
    throw error instanceof Invalid ? new CannotImport(origin, error.message) : error;
  }
}
