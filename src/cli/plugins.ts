import type { Config } from "../config/config.ts";
import { BUILT_IN } from "../daemon/components.ts";
import { visiblePlugins } from "../inputs/plugin/search.ts";
import { stderrLog } from "../system/log.ts";
import { print } from "./output.ts";

export function listPlugins({ pluginChoices }: Config): Promise<void> {
  const entry = (name: string, displayName: string, path: string): string[] => [
    `\t${name}\t${displayName}`,
    `\t\t${path}`,
  ];
  return print([
    "ingestors:",
    ...visiblePlugins(pluginChoices, stderrLog.warn).flatMap(({ name, displayName, path }) =>
      entry(name, displayName, path),
    ),
    "",
    "exporters:",
    ...BUILT_IN.sinks.flatMap(({ type, about }) => entry(type, about.replace(/[.:]( .*)?$/, ""), process.execPath)),
  ]);
}
