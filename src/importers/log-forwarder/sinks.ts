import { resolve } from "node:path";
import { type Block, NEVER_DROPS } from "../block.ts";
import type { Draft, Entry } from "../draft.ts";
import { asFileTemplate, READABLE } from "../spelling.ts";
import { durationIn } from "./syntax.ts";

const MECHANISMS = Object.fromEntries(
  ["plain", "scram-sha-256", "scram-sha-512", "oauthbearer"].map((name) => [name, name]),
);

export function sinkOf(sink: Block, pipeline: Block, draft: Draft): Entry {
  const batch = pipeline.child("publish_batch");
  const [maxBytes, waitMs] = [batch.text("max_bytes"), durationIn(batch, "flush_interval")];
  const timeoutMs = durationIn(pipeline, "publish_timeout") || undefined;
  const http = (): Entry => {
    const block = sink.child("http_noauth");
    const maxEvents = maxBytes === "0" && waitMs === 0 ? 1 : undefined;
    return {
      type: "http",
      url: block.required("url"),
      method: block.text("method"),
      "max-events": maxEvents,
      "timeout-ms": timeoutMs ?? (durationIn(block, "timeout") || 30_000),
    };
  };
  const sinks: Record<string, () => Entry> = {
    kafka: () => kafka(sink.child("kafka"), timeoutMs, draft),
    file: () => ({ type: "file", path: asFileTemplate(sink.child("file").required("path")), gzip: false, ...READABLE }),
    "http-noauth": http,
    http_noauth: http,
    bigquery: () => bigquery(sink.child("bigquery"), timeoutMs, draft),
  };
  const entry = sink.oneOf(sinks, "type", "kafka")();
  sink.leaveOut(draft, "it is not the chosen sink", ["kafka", "file", "http_noauth", "bigquery", "options"]);
  pipeline.leaveOut(draft, NEVER_DROPS, ["buffer_size", "on_full", "publish_retry"]);
  pipeline.leaveOut(draft, "a record is cut only past 1 MiB, and then has logjet.truncated", [
    "max_publish_bytes",
    "truncate_field",
    "truncate_suffix",
  ]);
  batch.leaveOut(draft, NEVER_DROPS, ["max_attempts", "hibernate"]);
  batch.leaveOut(draft, "what a destination refuses goes to the quarantine, and all else is held", [
    "on_flush_failure",
    "dead_letter",
  ]);
  return {
    ...entry,
    format: "record",
    batch: { wait: waitMs ?? 100, "max-bytes": Number(maxBytes) ? Math.min(Number(maxBytes), 2 ** 24) : undefined },
  };
}

function kafka(block: Block, timeoutMs: number | undefined, draft: Draft): Entry {
  const security = block.child("security");
  const [hasTls, hasSasl] = security.oneOf(
    { plaintext: [false, false], ssl: [true, false], sasl_plaintext: [false, true], sasl_ssl: [true, true] },
    "protocol",
    "plaintext",
  );
  const entry = {
    type: "kafka",
    brokers: block.list("brokers") ?? ["localhost:9092"],
    topic: block.text("topic") ?? "logs",
    "timeout-ms": [durationIn(block, "connect_timeout"), timeoutMs].findLast(Boolean),
    tls: hasTls ? tlsOf(security.child("tls")) : undefined,
    sasl: hasSasl ? saslOf(security.child("sasl")) : undefined,
  };
  security.leaveOut(draft, "this protocol does not use it", ["tls", "sasl"]);
  draft.note(block.origin, "every replica must acknowledge, not the leader alone");
  return entry;
}

function tlsOf(tls: Block): Entry {
  if (tls.flag("insecure_skip_verify"))
    throw tls.problem("insecure_skip_verify", "logjet always verifies a certificate; name its CA in ca_file");
  const [caFile, certFile, keyFile] = ["ca_file", "cert_file", "key_file"]
    .map((key) => tls.text(key))
    .map((file) => (file ? resolve(file) : undefined));
  return { enable: true, "ca-file": caFile, "cert-file": certFile, "key-file": keyFile };
}

function saslOf(sasl: Block): Entry {
  const mechanism = sasl.oneOf(MECHANISMS, "mechanism");
  const [password, token] = [sasl.text("password"), sasl.child("oauth").text("token")];
  return { mechanism, username: sasl.text("username"), password: mechanism === "oauthbearer" ? token : password };
}

function bigquery(block: Block, timeoutMs: number | undefined, draft: Draft): Entry {
  draft.add("extensions", block, "bigquery");
  draft.note(block.origin, "rows go by insertAll, which Google bills apart from the Storage Write API");
  block.leaveOut(draft, NEVER_DROPS, ["write_retries"]);
  return {
    type: "bigquery",
    project: block.required("project_id"),
    dataset: block.required("dataset"),
    table: block.required("table"),
    "credentials-file": resolve(block.required("credentials_file")),
    "timeout-ms": [30_000, durationIn(block, "connect_timeout"), timeoutMs].findLast(Boolean),
  };
}
