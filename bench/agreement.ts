// npm run agreement -- LOGHUB_DIRECTORY
// Compares the syslog and logcat parsers with Loghub's own parse of its Linux and Android samples.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ljd, writeConfig } from "../test/support/ljd.ts";

const SAMPLES = [
  {
    name: "Linux",
    parse: "syslog",
    theirs: (row) => [row.Time, row.Level, row.Component, row.PID.replace(/\.0$/, ""), row.Content],
    ours: ({ time, host, service, fields, message }) => [
      time.slice(11, 19),
      host,
      service,
      fields?.["syslog.procid"],
      message,
    ],
  },
  {
    name: "Android",
    parse: "logcat",
    theirs: (row) => [`${row.Date}T${row.Time}`, row.Pid, row.Tid, row.Level, row.Component, row.Content],
    ours: ({ time, fields, severityNumber, service, message }) => [
      new Date(time).toISOString().slice(5, 23),
      fields?.["process.pid"],
      fields?.["thread.id"],
      "VDIWEF"[(severityNumber - 1) / 4],
      service,
      message,
    ],
  },
];

function rowsOf(csv: string) {
  const cellsOf = (line: string) =>
    [...`${line},`.matchAll(/(?:"((?:[^"]|"")*)"|([^,]*)),/g)].map(
      ([, quoted, bare]) => bare ?? quoted.replaceAll('""', '"'),
    );
  const [names, ...rows] = csv.trim().split(/\r?\n/).map(cellsOf);
  return rows.map((cells) => Object.fromEntries(names.map((name, index) => [name, cells[index]])));
}

// Loghub trims each value.
const shown = (values: unknown[]) => JSON.stringify(values.map((value) => String(value ?? "").trim()));

for (const { name, parse, theirs, ours } of SAMPLES) {
  const path = join(process.argv[2], `${name}_2k.log`);
  const { lines } = await ljd([
    "try",
    "-c",
    writeConfig({ inputs: [{ type: "stdin", parse, timezone: "UTC" }] }),
    path,
  ]);
  const rows = rowsOf(readFileSync(`${path}_structured.csv`, "utf8"));
  const pairs = rows.map((row, index) => [row.LineId, shown(theirs(row)), shown(ours(JSON.parse(lines[index])))]);
  const differences = pairs.filter(([, a, b]) => a !== b);
  console.log(`${name}: ${rows.length - differences.length} of ${rows.length} lines agree`);
  for (const [line, a, b] of differences) console.log(`  line ${line}\n    Loghub ${a}\n    logjet ${b}`);
}
