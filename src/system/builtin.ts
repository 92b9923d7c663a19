import { createRequire } from "node:module";

interface Builtins {
  "node:child_process": typeof import("node:child_process");
  "node:dgram": typeof import("node:dgram");
  "node:vm": typeof import("node:vm");
  "node:dns": typeof import("node:dns");
  "node:stream": typeof import("node:stream");
  "node:crypto": typeof import("node:crypto");
  "node:http": typeof import("node:http");
  "node:http2": typeof import("node:http2");
  "node:tls": typeof import("node:tls");
  "node:zlib": typeof import("node:zlib");
}

/** One of Node's heavier modules, loaded when first used. An import would cost every daemon its memory. */
export const builtin = createRequire("/") as <Name extends keyof Builtins>(name: Name) => Builtins[Name];
