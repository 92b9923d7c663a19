// log-forwarder's stages, as filters that give the same flat records.
import { escapeRegex } from "../../event/time-format.ts";
import type { Block } from "../block.ts";
import type { Draft, Entry } from "../draft.ts";
import { goRegexIn } from "../regex.ts";
import { asConstant, capturing, fieldNamed } from "../spelling.ts";
import { strftimeOf } from "./syntax.ts";

const set = (fields: Entry | Map<string, string>, when?: Entry): Entry => ({ type: "set", fields, when });

export function transformOf(block: Block, draft: Draft): Entry[] {
  const columns = (delimiter: string): Entry[] => [
    { type: "trim" },
    { type: "delimited", delimiter, columns: block.list("columns")?.map(fieldNamed), replaces: "field" },
  ];
  const regex = (): Entry[] => [
    // What still has _raw afterwards did not match.
    set({ _raw: "#{message}" }),
    { type: "remove", fields: "message" },
    {
      type: "regex",
      field: "_raw",
      ...capturing(goRegexIn(block, "pattern"), fieldNamed),
      "keep-empty": "all",
      replaces: "field",
    },
    skips
      ? { type: "drop", when: { exists: "_raw" } }
      : set({ _error: "line does not match pattern" }, { exists: "_raw" }),
  ];
  const skips = block.oneOf({ wrap: false, skip: true }, "on_error", "wrap");
  const transforms = { delimiter: () => columns(block.text("delimiter") || "\t"), tab: () => columns("\t"), regex };
  const filters = block.oneOf(transforms, "type", "delimiter")();
  block.leaveOut(draft, "this type of transform does not use it", ["delimiter", "columns", "pattern"]);
  return [set({ _path: "#{log.file.path}" }), { type: "remove", fields: "log.file.path" }, ...filters];
}

export function timestampOf(block: Block): Entry[] {
  const field = fieldNamed(block.text("field") ?? "timestamp");
  const layout = block.text("format");
  const hasValue = { matches: { [field]: "." } };
  block.oneOf({ rfc3339nano: true }, "output", "rfc3339nano");
  return [
    // What still has timestamp_raw afterwards could not be read.
    set({ timestamp_raw: `#{${field}}` }, hasValue),
    {
      type: "timestamp",
      field: "timestamp_raw",
      format: layout && strftimeOf(layout),
      timezone: block.text("default_timezone") ?? "UTC",
      replaces: "field",
    },
    set({ timestamp_source: "processing" }, { any: [{ exists: "timestamp_raw" }, { not: hasValue }] }),
    set({ [field]: "#{time:%FT%T.%NZ}" }),
    { type: "replace", field, regex: String.raw`\.?0+Z$`, with: "Z" },
  ];
}

const ON_MISSING = { drop: "drop", pass: "pass" };

const onMissingIn = (block: Block): string | undefined =>
  block.text("on_missing") && block.oneOf(ON_MISSING, "on_missing");

/** Undefined for a list of no rules, which keeps everything. */
export function conditionOf(group: Block, draft: Draft, inherited?: string): Entry | undefined {
  const onMissing = onMissingIn(group) ?? inherited;
  const match = group.oneOf({ all: "all", any: "any" }, "match", "all");
  const rules = group.all("rules").flatMap((rule): Entry[] => {
    const convert = rule.oneOf({ field: fieldRule, compound: conditionOf }, "type", "field");
    return [convert(rule, draft, onMissing) ?? []].flat();
  });
  return rules.length > 1 ? { [match]: rules } : rules[0];
}

function fieldRule(rule: Block, draft: Draft, inherited?: string): Entry {
  const field = fieldNamed(rule.required("field"));
  const [takesList, isNegated] = rule.oneOf(
    { eq: [false, false], neq: [false, true], in: [true, false], not_in: [true, true] },
    "op",
  );
  const values = takesList ? (rule.list("values") ?? [rule.required("values")]) : [rule.text("value") ?? ""];
  const isAmong = rule.flag("ignore_case")
    ? { matches: { [field]: `(?i)^(${values.map(escapeRegex).join("|")})$` } }
    : { in: { [field]: values } };
  const onMissing = onMissingIn(rule) ?? inherited;
  if (onMissing === "pass") return isNegated ? { not: isAmong } : { any: [isAmong, { not: { exists: field } }] };
  if (isNegated && onMissing === undefined) {
    draft.note(rule.origin, `a line that did not parse now passes this rule; other records without ${field} fail it`);
    return { any: [{ exists: field }, { exists: "_raw" }], not: isAmong };
  }
  draft.note(rule.origin, `as before, a record without ${field} fails this rule`);
  return isNegated ? { exists: field, not: isAmong } : isAmong;
}

export function enricherOf(block: Block): Entry[] {
  const constants = (): Map<string, string> => {
    const fields = block.child("fields");
    return new Map([...fields.settings.keys()].map((key) => [fieldNamed(key), asConstant(fields.text(key) as string)]));
  };
  const fields = block.oneOf({ static: constants, host: () => new Map([["hostname", "#{@hostname}"]]) }, "type")();
  return fields.size > 0 ? [set(fields)] : [];
}
