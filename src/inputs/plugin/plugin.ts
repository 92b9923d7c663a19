import { hostname } from "node:os";
import { defineInput, type Input, type InputContext } from "../../ingest/input.ts";
import { listenerOptions, listenOn } from "../../options/listener.ts";
import { listOf, optional } from "../../options/schema.ts";
import type { Rule } from "../../options/section.ts";
import { matching, path } from "../../options/values.ts";
import { StreamServer, type StreamSession } from "../../protocols/stream-server.ts";
import { addon } from "../../system/addon.ts";
import { isFromAnotherHost, senderOf } from "../../system/address.ts";
import { Failure, messageOf } from "../../system/errors.ts";
import { Tallied } from "../../system/log.ts";
import { counted } from "../../system/text.ts";
import { Wakeup } from "../../system/waiting.ts";
import type { PluginLibrary } from "./library.ts";
import { PluginRecords, type Sender } from "./records.ts";
import { choosePlugin, type PluginChoice } from "./search.ts";

const pluginName = matching(/^[a-z0-9_-]+$/, "a plugin's name");

export const PLUGIN_OPTIONS = {
  use: optional(pluginName, "The plugin with this name: `syslog`, `logcat`, `stress`, or one of yours."),
  plugin: optional(pluginName, "The same as `use`."),
  "plugin-path": optional(path, "The plugin's file; or with a name, a directory to look in."),
  "plugin-dir": optional(path, "With a name, the first directory to look in."),
  "plugin-env": optional(
    listOf(matching(/^[^=\0]+=[^\0]*$/, "NAME=VALUE")),
    "Put into the environment before the plugin loads.",
  ),
};

export function pluginChoiceProblem({ use, plugin, pluginPath }: PluginChoice): string | undefined {
  if (use && plugin && use !== plugin) return '"use" and "plugin" name different plugins';
  return (use ?? plugin ?? pluginPath) ? undefined : 'a plugin needs "use" or "plugin-path"';
}

const choiceRule: Rule<PluginChoice> = { keys: ["use", "plugin", "plugin-path"], problem: pluginChoiceProblem };
const listener = listenerOptions("127.0.0.1:7001");

export const plugin = defineInput({
  type: "plugin",
  about: "A native plugin: see [Plugins](plugins.md). A passive one is fed from `listen`.",
  options: { ...PLUGIN_OPTIONS, ...listener.options },
  rules: [choiceRule, ...listener.rules],
  check: choosePlugin,
  create(options, context) {
    const library = choosePlugin(options);
    context.log.info(`using the plugin ${library.path}`);
    if (library.isActive) return runActive(library, context);
    return new StreamServer(context, (socket) => {
      return passiveSession(library, context, { host: senderOf(socket), remote: isFromAnotherHost(socket) });
    }).listen(listenOn(options));
  },
});

function open(library: PluginLibrary, { intake, log }: InputContext, sender: Sender) {
  let why = "";
  const refusals = new Tallied(log, (count) => `refused ${counted(count, "record")} from the plugin: ${why}`);
  const records = new PluginRecords(intake, sender, (refusal) => {
    why = refusal.message;
    refusals.add(1);
  });
  try {
    const native = new (addon().PluginContext)(library.path);
    return {
      native,
      storeQueued: (stop: AbortSignal) => intake.feedOrLose(records.read(native.take()), "never", stop),
    };
  } catch (error) {
    throw new Failure(`${library.path}: ${messageOf(error)}`);
  }
}

function passiveSession(library: PluginLibrary, context: InputContext, sender: Sender): StreamSession {
  const { native, storeQueued } = open(library, context, sender);
  return {
    async push(bytes, stop) {
      const failure = native.feed(bytes);
      await storeQueued(stop);
      if (failure) throw new Error(`the plugin refused its bytes: ${failure}`);
    },
    unfinishedBytes: () => 0,
    end(stop) {
      native.free();
      return storeQueued(stop);
    },
  };
}

/** The plugin's thread waits in its callback while we store, so it goes no faster than the store does. */
function runActive(library: PluginLibrary, context: InputContext): Input {
  const { native, storeQueued } = open(library, context, { host: hostname(), remote: false });
  const stop = new AbortController();
  const called = new Wakeup();
  let hasNews = false;
  let ending: string | undefined;
  native.fetch((failure) => {
    hasNews = true;
    ending ??= failure;
    called.wake();
  });

  const store = async (): Promise<void> => {
    for (let isLast = false; !isLast; ) {
      if (!hasNews) await called.wait(stop.signal);
      hasNews = false;
      isLast = stop.signal.aborted || ending !== undefined;
      await storeQueued(stop.signal);
    }
    if (ending) context.log.error(`the plugin failed: ${ending}`);
    else if (ending === "") context.log.info("the plugin has finished");
  };
  const storing = store();
  return {
    stop() {
      stop.abort();
      return storing;
    },
  };
}
