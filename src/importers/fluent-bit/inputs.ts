import { NOT_NEEDED } from "../block.ts";
import type { Entry } from "../draft.ts";
import { absolute, hostAndPort, NO_CLIENT_LIMIT, serverTls } from "../spelling.ts";
import type { Input, InputContext } from "./input.ts";
import { METRIC_INPUTS } from "./metrics.ts";
import { mergingJson } from "./parsers.ts";
import { constant, fieldOf, moving, removing, setting } from "./records.ts";
import { type Section, wordsOf } from "./section.ts";
import { journal, kernel } from "./system-logs.ts";
import { tail } from "./tail.ts";

const BUFFERING = /^(mem_buf_limit|storage\..*|buffer_(chunk_|max_)?size|chunk_size|receive_buffer_size)$/;
const TUNING = /^(threaded|thread\..*|workers|http2|net\..*|http_server\..*|tls\.(debug|verify|vhost))$/;

export function inputOf(input: Section, context: InputContext): Input {
  const inputs: Record<string, (input: Section, context: InputContext) => Input> = {
    tail,
    systemd: journal,
    kmsg: kernel,
    syslog,
    forward,
    opentelemetry,
    http,
    tcp: (...given) => socket("tcp", ...given),
    udp: (...given) => socket("udp", ...given),
    stdin,
    ...METRIC_INPUTS,
  };
  const { draft } = context;
  const result = input.oneOf(inputs, "name")(input, context);
  input.leaveOut(draft, "one spool takes the place of the buffers, so let Fluent Bit empty them first", BUFFERING);
  input.leaveOut(draft, NOT_NEEDED, TUNING);
  input.leaveOut(draft, "logjet chooses a socket's permissions", ["unix_perm"]);
  return result;
}

function addressOf(input: Section, { draft }: InputContext, port: string): string {
  input.leaveOut(draft, "Fluent Bit takes the address from Listen", ["host"]);
  return hostAndPort(input.text("listen") ?? "0.0.0.0", input, port);
}

function tlsOf(input: Section, { draft }: InputContext): Entry | undefined {
  if (!input.flag("tls")) return void input.leaveOut(draft, "tls is off", /^tls\./);
  const checksClients = input.flag("tls.verify_client_cert");
  const caFile = input.text("tls.ca_file");
  return serverTls(input.required("tls.crt_file"), input.required("tls.key_file"), checksClients, caFile);
}

function senderFilters(input: Section): Entry[] {
  const key = input.text("source_address_key");
  return key ? [setting(fieldOf(key), "#{host}")] : [];
}

function syslog(input: Section, context: InputContext): Input {
  const { draft, parsers, tag } = context;
  const mode = input.oneOf({ udp: "udp", tcp: "tcp", unix_tcp: "unix", unix_udp: "datagrams" }, "mode", "unix_udp");
  const isLocal = mode === "unix" || mode === "datagrams";
  const listen = isLocal
    ? `unix://${absolute(input.required("path"))}`
    : `${mode}://${addressOf(input, context, "5140")}`;
  const shared = { tls: tlsOf(input, context), ...NO_CLIENT_LIMIT, tag };
  const isCounted = input.oneOf({ newline: false, octet_counting: true }, "format", "newline");
  if (mode === "datagrams" || (mode === "tcp" && isCounted)) {
    draft.note(input.origin, "logjet's syslog parser gives the keys host, ident, pid and message, but not pri or time");
    input.leaveOut(draft, "logjet's syslog parser takes its place", ["parser"]);
    const keys = { "fields.host": "#{host}", ident: "#{service}" };
    return {
      type: "syslog",
      listen: shared.tls ? listen.replace("tcp", "tls") : listen,
      ...shared,
      filters: [
        { type: "set", fields: keys },
        removing("syslog.facility"),
        moving("syslog.procid", "pid"),
        moving("message", "fields.message"),
      ],
    };
  }
  const name = input.text("parser") ?? (isLocal ? "syslog-rfc3164-local" : "syslog-rfc5424");
  const rawKey = input.text("raw_message_key");
  const field = fieldOf(rawKey ?? "log");
  const parsing = parsers.filtersOf(name, input.originAt("parser"), { field, replaces: rawKey ? undefined : "field" });
  return {
    type: "socket",
    listen,
    ...shared,
    filters: [moving("message", field), ...parsing, ...senderFilters(input)],
  };
}

function socket(scheme: string, input: Section, context: InputContext): Input {
  const isJson = input.oneOf({ json: true, none: false }, "format", "json");
  const [name, placing] = [input.text("parser"), { field: "log", replaces: "field" } as const];
  const parsing = isJson
    ? [mergingJson(placing)]
    : name
      ? context.parsers.filtersOf(name, input.originAt("parser"), placing)
      : [];
  if (isJson) context.draft.note(input.origin, "each JSON object must now be a line or a datagram of its own");
  return {
    type: "socket",
    listen: `${scheme}://${addressOf(input, context, "5170")}`,
    tls: tlsOf(input, context),
    ...NO_CLIENT_LIMIT,
    tag: context.tag,
    filters: [moving("message", "log"), ...parsing, ...senderFilters(input)],
  };
}

function stdin(input: Section, { parsers, tag }: InputContext): Input {
  const [name, placing] = [input.text("parser"), { field: "log", replaces: "field" } as const];
  const parsing = name ? parsers.filtersOf(name, input.originAt("parser"), placing) : [mergingJson(placing)];
  return { type: "stdin", tag, filters: [moving("message", "log"), ...parsing] };
}

function forward(input: Section, context: InputContext): Input {
  const [path, prefix] = [input.text("unix_path"), input.text("tag_prefix")];
  const users = input.rules("security.users").map((rule) => wordsOf(rule, 2) as [string, string]);
  return {
    type: "fluent-forward",
    listen: path ? `unix://${absolute(path)}` : `tcp://${addressOf(input, context, "24224")}`,
    tls: tlsOf(input, context),
    ...NO_CLIENT_LIMIT,
    "message-keys": [],
    tag: prefix ? undefined : input.text("tag"),
    "shared-key": input.text("shared_key"),
    "self-hostname": input.text("self_hostname"),
    users: new Map(users),
    filters: prefix ? [setting("tag", `${constant(prefix)}#{tag}`)] : [],
  };
}

function http(input: Section, context: InputContext): Input {
  const tagKey = input.text("tag_key");
  const status = input.text("successful_response_code");
  context.draft.note(
    input.origin,
    "a / in the path now gives a dot in the tag, and a post is answered with 200 or 204, not 201",
  );
  return {
    type: "fluent-http",
    listen: addressOf(input, context, "9880"),
    tls: tlsOf(input, context),
    ...NO_CLIENT_LIMIT,
    "message-keys": [],
    "add-address": input.flag("add_remote_addr"),
    reply: status === "204" ? "no-content" : undefined,
    filters: [
      { type: "replace", field: "tag", regex: String.raw`[^\w.]`, with: "_", "keep-in-text": true },
      setting("tag", constant(context.tag), { not: { matches: { tag: "." } } }),
      ...(tagKey ? [setting("tag", `#{${fieldOf(tagKey)}}`)] : []),
    ],
  };
}

function opentelemetry(input: Section, context: InputContext): Input {
  const tag = input.flag("tag_from_uri") === false || input.settings.has("tag") ? context.tag : "v1_logs";
  context.draft.note(
    input.origin,
    "this port now takes OTLP over HTTP only; for gRPC, add an otlp-grpc input on another",
  );
  input.leaveOut(context.draft, NOT_NEEDED, ["raw_traces", "successful_response_code", "logs_metadata_key"]);
  return {
    type: "otlp-http",
    listen: addressOf(input, context, "4318"),
    tls: tlsOf(input, context),
    ...NO_CLIENT_LIMIT,
    filters: [setting("tag", constant(tag)), moving("message", fieldOf(input.text("logs_body_key") ?? "log"))],
  };
}
