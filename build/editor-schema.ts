// A JSON Schema of the configuration's keys, for completion in an editor. Judging the values is left to `ljd check`.
import type { ComponentType } from "../src/options/component.ts";
import { describe, type Schema } from "../src/options/schema.ts";
import { type Entries, section } from "../src/options/section.ts";
import { groupBy } from "../src/system/lists.ts";

export interface Kind {
  name: string;
  common: Entries;
  types: readonly ComponentType<never, unknown>[];
}

type Keys = [key: string, schema: Schema<unknown>][];

export const keysOf = (schema: Schema<unknown>): Keys => Object.entries(describe(schema).keys ?? {});

export function editorSchema(root: Schema<unknown>, kinds: Kind[]): string {
  const propertyOf = ([key, schema]: Keys[number]): object => {
    const { about, expects, fallback } = describe(schema);
    const kind = kinds.find(({ name }) => key === `${name}s`);
    return {
      description: `${about} Takes ${expects}.${fallback ? ` Default: ${fallback}.` : ""}`,
      items: kind && { $ref: `#/definitions/${kind.name}` },
    };
  };

  /** A key with a dot may be written flat or nested. */
  const mapOf = (keys: Keys, others: string[] = []) => {
    const splits = keys.flatMap(([key, schema]) =>
      [...key.matchAll(/\./g)].map(({ index }) => ({ group: key.slice(0, index), rest: key.slice(index + 1), schema })),
    );
    const groups = [...groupBy(splits, ({ group }) => group)].map(([group, own]): [string, object] => [
      group,
      mapOf(own.map(({ rest, schema }) => [rest, schema])),
    ]);
    const ownMaps = keys.filter(([, schema]) => describe(schema).isMap);
    return {
      properties: Object.fromEntries([
        ...others.map((key) => [key, true]),
        ...keys.map((entry) => [entry[0], propertyOf(entry)]),
        ...groups,
      ]),
      patternProperties: Object.fromEntries(ownMaps.map(([key]) => [`^${key}\\.`, true])),
      additionalProperties: false,
    };
  };

  const entryOf = ({ common, types }: Kind): object => {
    const { properties } = mapOf(keysOf(section(common)));
    return {
      required: ["type"],
      properties: { type: { examples: types.map(({ type }) => type) }, ...properties },
      allOf: types.map(({ type, about, options }) => ({
        if: { properties: { type: { const: type } } },
        // biome-ignore lint/suspicious/noThenProperty: it is JSON Schema's word.
        then: { description: about, ...mapOf(keysOf(section(options)), ["type", ...Object.keys(properties)]) },
      })),
    };
  };

  const definitions = Object.fromEntries(kinds.map((kind) => [kind.name, entryOf(kind)]));
  const schema = { $schema: "http://json-schema.org/draft-07/schema#", ...mapOf(keysOf(root)), definitions };
  return `${JSON.stringify(schema).replaceAll('{"if":', '\n{"if":')}\n`;
}
