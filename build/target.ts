import { join } from "node:path";
import { CACHE } from "./run.ts";

/** The tools that make code for one kind of machine. */
export interface Target {
  /** Where its intermediate files go. */
  workDirectory: string;
  cc: string;
  cxx: string;
  strip: string;
  /** Given to every compile and link. */
  flags: string[];
  /** The Node executable that becomes `ljd`. */
  runtime: string;
  /** The command that runs the target's programs here; empty if they run as they are. */
  emulator: string[];
}

export const HOST: Target = {
  workDirectory: join(CACHE, "host"),
  cc: process.env.CC ?? "cc",
  cxx: process.env.CXX ?? "c++",
  strip: "strip",
  flags: [],
  runtime: process.execPath,
  emulator: [],
};
