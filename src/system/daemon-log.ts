import { appendFileSync, mkdirSync, renameSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { type Log, writeToStderr } from "./log.ts";
import { printable } from "./text.ts";

export const LOG_LEVELS = ["error", "warn", "info", "debug"] as const;

type Level = (typeof LOG_LEVELS)[number];

const MAX_FILE_BYTES = 1024 * 1024;

export interface LogOptions {
  level: Level;
  format: "text" | "json";
  file: string | undefined;
}

/** The daemon's own log, as the `log` keys shape it. */
export class DaemonLog implements Log {
  options: LogOptions;

  constructor(options: LogOptions) {
    this.options = options;
  }

  get debug(): Log["debug"] {
    return this.options.level === "debug" ? (message) => this.#write("debug", message) : undefined;
  }

  readonly info = (message: string): void => this.#write("info", message);
  readonly warn = (message: string): void => this.#write("warn", message);
  readonly error = (message: string): void => this.#write("error", message);

  /** A warning whose line is read by programs, and so gets no prefix. */
  readonly plain = (line: string): void => this.#write("warn", line, "");

  /** Scripts wait for this very line on standard error, so no option changes it. */
  ready(): void {
    if (this.options.file) this.info("ready");
    writeToStderr("ljd: ready");
  }

  #write(level: Level, message: string, prefix = "ljd: "): void {
    const { level: least, format, file } = this.options;
    if (LOG_LEVELS.indexOf(level) > LOG_LEVELS.indexOf(least)) return;
    const time = new Date().toISOString();
    // Whoever collects standard error adds the time.
    const line =
      format === "json"
        ? JSON.stringify({ time, level, message })
        : file
          ? `${time} ${level} ${message}`
          : prefix + message;
    if (!file || !appended(file, `${printable(line)}\n`)) writeToStderr(line);
  }
}

/** The file is opened for each line, so rotating it needs no signal. */
function appended(file: string, text: string): boolean {
  try {
    const stats = statSync(file, { throwIfNoEntry: false });
    if (!stats) mkdirSync(dirname(file), { recursive: true });
    else if (stats.isFile() && stats.size > MAX_FILE_BYTES) renameSync(file, `${file}.1`);
    appendFileSync(file, text, { mode: 0o640 });
    return true;
  } catch {
    return false;
  }
}
