import { existsSync, readdirSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { Invalid } from "../../options/schema.ts";
import { messageOf } from "../../system/errors.ts";
import { loadPlugin, nameFromFile, type PluginLibrary } from "./library.ts";

export interface PluginChoice {
  use: string | undefined;
  plugin: string | undefined;
  pluginPath: string | undefined;
  pluginDir: string | undefined;
  pluginEnv: string[] | undefined;
}

function roots(): string[] {
  const beside = dirname(process.execPath);
  const fromEnvironment = process.env.LJD_INGEST_PLUGIN_PATH?.split(":").filter(Boolean) ?? [];
  const installed = ["/usr/lib/logjet/ingestors", "/usr/lib/logjet"];
  return [
    ...fromEnvironment,
    "ingestors",
    join(beside, "ingestors"),
    join(beside, "../lib/logjet/ingestors"),
    ...installed,
  ];
}

const isDirectory = (path: string): boolean => existsSync(path) && statSync(path).isDirectory();

function directoriesFor({ pluginDir = "", pluginPath = "" }: PluginChoice): string[] {
  return [...new Set([pluginDir, pluginPath, ...roots()].filter(isDirectory).map((directory) => resolve(directory)))];
}

function librariesIn(directory: string): string[] {
  return readdirSync(directory)
    .filter((name) => name.endsWith(".so"))
    .sort()
    .map((name) => join(directory, name));
}

/** The one file that `plugin-path` names, if it names a file. */
function namedFile({ pluginPath }: PluginChoice): string | undefined {
  if (pluginPath === undefined || isDirectory(pluginPath)) return undefined;
  if (pluginPath.includes("/")) return pluginPath;
  return [".", ...roots()].map((directory) => join(directory, pluginPath)).find(existsSync) ?? pluginPath;
}

function applyEnvironment({ pluginEnv = [] }: PluginChoice): void {
  for (const entry of pluginEnv) process.env[entry.slice(0, entry.indexOf("="))] = entry.slice(entry.indexOf("=") + 1);
}

/** Throws `Invalid`. */
export function choosePlugin(choice: PluginChoice): PluginLibrary {
  applyEnvironment(choice);
  const name = choice.use ?? choice.plugin;
  const file = namedFile(choice);
  if (file !== undefined) {
    const library = loadPlugin(file);
    if (name !== undefined && library.name !== name)
      throw new Invalid(`${library.path} is the plugin "${library.name}", not "${name}"`);
    return library;
  }

  const failures: string[] = [];
  const isLikely = (path: string): boolean => nameFromFile(path) === name;
  for (const directory of directoriesFor(choice)) {
    // The likely file first, so that as a rule no other library's code is run.
    for (const path of librariesIn(directory).sort((a, b) => Number(isLikely(b)) - Number(isLikely(a)))) {
      try {
        const library = loadPlugin(path);
        if (library.name === name) return library;
      } catch (error) {
        if (isLikely(path)) throw error;
        failures.push(`; ${messageOf(error)}`);
      }
    }
  }
  throw new Invalid(
    `no plugin is named "${name}" in ${directoriesFor(choice).join(", ") || "any plugin directory"}${failures.join("")}`,
  );
}

/** In the order of the search. */
export function visiblePlugins(choices: PluginChoice[], onFailure: (message: string) => void): PluginLibrary[] {
  choices.forEach(applyEnvironment);
  const paths = choices
    .flatMap((choice) => [namedFile(choice) ?? [], ...directoriesFor(choice).map(librariesIn)])
    .flat();
  return [...new Set(paths.map((path) => resolve(path)))].flatMap((path) => {
    try {
      return loadPlugin(path);
    } catch (error) {
      onFailure(messageOf(error));
      return [];
    }
  });
}
