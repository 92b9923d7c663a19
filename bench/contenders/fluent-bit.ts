import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { HOST, portOf } from "../../test/support/basics.ts";
import type { Contender } from "./contender.ts";

/** With file storage and otherwise its defaults: it neither syncs nor keeps checksums. */
export const fluentBit: Contender = {
  name: "Fluent Bit",
  program: "fluent-bit",
  prepare(input, { directory, spool, listen, destination }) {
    const listener = { listen: HOST, port: portOf(listen) };
    const inputs = {
      "otlp-http": { name: "opentelemetry", ...listener },
      "otlp-grpc": { name: "opentelemetry", ...listener },
    };
    if (!inputs[input]) return undefined;
    const output = {
      name: "opentelemetry",
      match: "*",
      host: HOST,
      port: portOf(destination),
      retry_limit: "no_limits",
    };
    const config = {
      service: { flush: 1, log_level: "error", "storage.path": spool },
      pipeline: {
        inputs: [{ ...inputs[input], "storage.type": "filesystem" }],
        outputs: [{ ...output, log_response_payload: false }],
      },
    };
    const path = join(directory, "fluent-bit.yaml");
    writeFileSync(path, stringify(config));
    return ["-c", path];
  },
};
