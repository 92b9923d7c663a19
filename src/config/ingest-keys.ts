import type { Input, InputContext, InputType } from "../ingest/input.ts";
import { LIMIT_OPTIONS, type Limits, limitsFor, OWN_LIMIT_OPTIONS } from "../ingest/limits.ts";
import type { Configured } from "../options/component.ts";
import { optional, withDefault } from "../options/schema.ts";
import type { OptionsOf } from "../options/section.ts";
import { address, choice, MIB, size } from "../options/values.ts";
import { componentName } from "./names.ts";

export const INGEST_KEYS = {
  protocol: withDefault(choice(["otlp-http", "otlp-grpc"]), "otlp-http", "What the `ingest` listener speaks."),
  listen: withDefault(address, "127.0.0.1:7001", "Where it listens."),
  ...LIMIT_OPTIONS,
  "max-inflight-bytes": withDefault(
    size("bytes", 1),
    8 * MIB,
    "Bound on all that the inputs have taken in and not yet stored.",
  ),
};

export const COMMON_INPUT_OPTIONS = {
  name: optional(componentName, "What the log and the spool call it.", "its type, numbered from the second on"),
  ...OWN_LIMIT_OPTIONS,
};

export interface InputConfig {
  name: string;
  limits: Limits;
  create(context: InputContext): Input | Promise<Input>;
}

type Entry = Configured<InputContext, Input, OptionsOf<typeof COMMON_INPUT_OPTIONS>>;

export function inputConfigs(entries: Entry[], shared: Limits): InputConfig[] {
  const taken = new Set(entries.map(({ common }) => common.name));
  const freeName = (type: string): string => {
    let name = type;
    for (let number = 2; taken.has(name); number++) name = `${type}-${number}`;
    taken.add(name);
    return name;
  };
  return entries.map(({ type, common, create }) => ({
    name: common.name ?? freeName(type),
    limits: limitsFor(shared, common),
    create,
  }));
}

/** The listener of the `ingest.*` keys, as an input like any other. */
export function ingestListener(ingest: OptionsOf<typeof INGEST_KEYS>, types: readonly InputType[]): InputConfig {
  const type = types.find((each) => each.type === ingest.protocol) as InputType;
  return { name: "ingest", limits: ingest, create: (context) => type.create({ listen: ingest.listen }, context) };
}
