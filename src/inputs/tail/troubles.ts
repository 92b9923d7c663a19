// What a tail input says about its troubles in `ljd status`.
import type { InputHealth } from "../../ingest/input-health.ts";
import { codeOf, messageOf } from "../../system/errors.ts";
import { counted } from "../../system/text.ts";
import type { Generation } from "./generation.ts";

/** Of each kind. A glob can match thousands of files with the same trouble. */
const MAX_NAMED = 5;

const cannotRead = (path: string, error: unknown): string =>
  `cannot read ${path}: ${codeOf(error) === "EACCES" ? "permission denied" : messageOf(error)}`;

export class Troubles {
  readonly #patterns: string[];
  readonly #reports: Record<"unreadable" | "nothingToRead" | "emptyGlobs" | "encoding", Report>;

  constructor(patterns: string[], { problems, warnings }: InputHealth) {
    this.#patterns = patterns;
    this.#reports = {
      unreadable: new Report(problems, "cannot be read"),
      nothingToRead: new Report(problems, "match no file"),
      emptyGlobs: new Report(warnings, "match no file"),
      encoding: new Report(warnings, "hold text that is not UTF-8"),
    };
  }

  /** Shows what a look has found, in place of what the last one did. The errors are by path. */
  show(errors: Map<string, unknown>, emptyPatterns: string[], present: Generation[]): void {
    this.#reports.unreadable.show([...errors].map(([path, error]) => cannotRead(path, error)));

    // In the middle of a rotation, a log has no file for a moment.
    const isRotating = present.some(({ isOpen, file }) => isOpen && !file?.matchedAs);
    const empty = isRotating ? [] : emptyPatterns.map((pattern) => `no file matches ${pattern}`);
    const hasNothing = empty.length === this.#patterns.length && errors.size === 0;
    this.#reports.nothingToRead.show(hasNothing ? empty : []);
    this.#reports.emptyGlobs.show(hasNothing ? [] : empty);

    const garbled = present.filter(({ hasOtherEncoding, checkpoint }) => hasOtherEncoding && !checkpoint.isRotated);
    this.#reports.encoding.show(
      garbled.map(({ checkpoint }) => `the text in ${checkpoint.path} is not UTF-8; set the input's encoding`),
    );
  }

  showFailedLook(error: unknown): void {
    this.#reports.unreadable.show([cannotRead(this.#patterns.join(", "), error)]);
  }

  clear(): void {
    for (const report of Object.values(this.#reports)) report.show([]);
  }
}

/** One kind of trouble, whose cases are stated all at once. */
class Report {
  readonly #conditions: InputHealth["problems"];
  readonly #kind: string;
  #shown: string[] = [];

  constructor(conditions: InputHealth["problems"], kind: string) {
    this.#conditions = conditions;
    this.#kind = kind;
  }

  /** In place of those that were shown before. */
  show(texts: string[]): void {
    const rest = texts.length - MAX_NAMED;
    const shown = rest > 0 ? [...texts.slice(0, MAX_NAMED), `${counted(rest, "more path")} ${this.#kind}`] : texts;
    for (const text of this.#shown) if (!shown.includes(text)) this.#conditions.clear(text);
    for (const text of shown) this.#conditions.set(text, text);
    this.#shown = shown;
  }
}
