import type { ComponentType, Declared } from "../options/component.ts";
import type { Entries } from "../options/section.ts";
import type { Log } from "../system/log.ts";
import type { Intake } from "./intake.ts";

/** A running input. Its type's `create` resolves once it is listening. */
export interface Input {
  /** Takes in nothing new, finishes with what it has, and then closes. */
  stop(): Promise<void>;
}

export interface InputContext {
  intake: Intake;
  log: Log;
}

export type InputType = ComponentType<InputContext, Input>;

export function defineInput<E extends Entries>(type: Declared<InputContext, Input, E>): typeof type {
  return type;
}
