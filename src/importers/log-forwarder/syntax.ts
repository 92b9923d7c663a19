import { isAlias, isMap, isScalar, isSeq, LineCounter, type Node, parseDocument } from "yaml";
import { Block } from "../block.ts";
import { CannotImport, readSource } from "../draft.ts";

const MAX_NODES = 100_000;
const MAX_DEPTH = 32;

/** A map is a block, and a list of maps is as many blocks of the list's name. */
export function readYamlFile(file: string): Block {
  const lineCounter = new LineCounter();
  const yaml = parseDocument(readSource(file, "ljd").replaceAll("\u00a0", " "), { lineCounter, prettyErrors: false });
  const originAt = (offset = 0): string => `${file}:${lineCounter.linePos(offset).line}`;
  const [error] = yaml.errors;
  if (error)
    throw new CannotImport(
      originAt(error.pos[0]),
      error.code === "MULTIPLE_DOCS" ? "a second document starts here" : error.message.replace(/: .*$/s, ""),
    );
  if (yaml.contents === null) throw new CannotImport(`${file}:1`, "the file has no settings");
  let nodes = 0;
  const resolved = (node: unknown): unknown => {
    const target = isAlias(node) ? node.resolve(yaml) : node;
    if (target === undefined)
      throw new CannotImport(originAt((node as Node).range?.[0]), "a value that starts with * needs quotes");
    return target;
  };
  const textOf = (node: unknown): string => (isScalar(node) ? String(node.source) : "");

  const blockOf = (name: string, map: unknown, offset: number | undefined, depth: number): Block => {
    const block = new Block(name, originAt(offset));
    if (depth > MAX_DEPTH || ++nodes > MAX_NODES)
      throw new CannotImport(block.origin, "it is nested too deeply, or too large");
    if (map !== null && !isMap(map)) throw new CannotImport(block.origin, `expected keys with values in ${name}`);
    for (const pair of map?.items ?? []) {
      const [key, value, at] = [textOf(pair.key), resolved(pair.value), (pair.key as Node).range?.[0]];
      const items = isSeq(value) ? value.items.map(resolved) : undefined;
      if (isMap(value)) block.children.push(blockOf(key, value, at, depth + 1));
      else if (items && !items.every(isScalar))
        block.children.push(...items.map((item) => blockOf(key, item, (item as Node).range?.[0], depth + 1)));
      else if (items) block.settings.set(key, { value: items.map(textOf), origin: originAt(at) });
      // Go cannot tell an empty setting from one that is not given.
      else if (isScalar(value) && value.value !== null && (value.value !== "" || name === "fields"))
        block.settings.set(key, { value: textOf(value), origin: originAt(at) });
    }
    return block;
  };
  return blockOf("the file", yaml.contents, 0, 0);
}

const GO_UNITS: Record<string, number> = { ns: 1e-6, us: 1e-3, µs: 1e-3, ms: 1, s: 1000, m: 60_000, h: 3_600_000 };

/** Go's `1m30s`, in milliseconds. */
export function durationIn(block: Block, key: string): number | undefined {
  const text = block.text(key);
  if (text === undefined) return undefined;
  if (!/^(0|(\d+(\.\d+)?([nu\u00b5m]?s|m|h))+)$/.test(text))
    throw block.problem(key, `${key} must be a time such as 250ms or 10m`);
  return Math.ceil(
    [...text.matchAll(/([\d.]+)(\D+)/g)].reduce(
      (sum, [, count, unit = ""]) => sum + Number(count) * (GO_UNITS[unit] ?? 0),
      0,
    ),
  );
}

/** Each part of Go's reference time, longest first, as strftime spells it. */
const LAYOUT = new Map(
  "January %B|Monday %A|Z07:00 %:z|-07:00 %:z|Z0700 %z|-0700 %z|2006 %Y|Z07 %z|-07 %z|Jan %b|Mon %a|MST %Z|_2 %e|01 %m|02 %d|03 %I|04 %M|05 %S|06 %y|15 %H|PM %p|pm %p|1 %-m|2 %-d|3 %-I|4 %-M|5 %-S|% %%"
    .split("|")
    .map((pair) => pair.split(" ") as [string, string]),
);

export function strftimeOf(layout: string): string {
  const parts = new RegExp(`[.,](?:0+|9+)(?!\\d)|${[...LAYOUT.keys()].join("|")}`, "g");
  // A clock's fraction is read whether or not the format has one, as in Go.
  return layout
    .replace(/(?<=:04:05)[.,](0+|9+)(?!\d)/, "")
    .replace(parts, (part) => LAYOUT.get(part) ?? `${part[0]}%N`);
}
