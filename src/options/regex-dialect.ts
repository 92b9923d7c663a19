// JavaScript takes the spellings of RE2 and Ruby for literal text, and a mask that matches nothing would leak.

const ANCHORS: Record<string, string> = { "\\A": "(?<![^])", "\\z": "(?![^])", "\\Z": "(?=\\n?(?![^]))" };

const POSIX_CLASSES = new Map(
  Object.entries({
    alnum: "a-zA-Z0-9",
    alpha: "a-zA-Z",
    blank: " \\t",
    cntrl: "\\x00-\\x1f\\x7f",
    digit: "\\d",
    graph: "!-~",
    lower: "a-z",
    print: " -~",
    punct: "!-/:-@\\[-`{-~",
    space: "\\s",
    upper: "A-Z",
    word: "\\w",
    xdigit: "0-9a-fA-F",
  }),
);

const PART = /\\[pPx]\{|\\.|\[:\^?[a-z]+:\]|\(\?P</gs;
const UNKNOWN_ESCAPE = /^\\(x\{|[aeg-jlmopqyCE-RTUVXY])$/;

function translated(part: string): string {
  const known = part.startsWith("[:") ? POSIX_CLASSES.get(part.slice(2, -2)) : (ANCHORS[part] ?? part);
  if (known === undefined || UNKNOWN_ESCAPE.test(part))
    throw new Error(`${part} has no meaning in JavaScript's regular expressions`);
  return known === "(?P<" ? "(?<" : known;
}

/** The pattern and the flags, if the text is written as `/pattern/flags`. A path such as `/var/log/` is not. */
function literalIn(source: string): { pattern: string; flags: string } | undefined {
  const [, pattern, flags = ""] = /^\/(.+)\/([gimsuxy]*)$/s.exec(source) ?? [];
  if (pattern === undefined || new Set(flags).size < flags.length) return undefined;
  const bare = pattern.replace(/\\.|\[(?:\\.|[^\]\\])*\]/gs, "_");
  if (bare.endsWith("\\")) return undefined;
  // A slash inside makes it a path, unless something else shows that the outer slashes were meant as quotes.
  const isPath = bare.includes("/") && !/^\^|\$$|:\/\//.test(bare) && !/^[gi]+$/.test(flags);
  return isPath ? undefined : { pattern, flags };
}

/** What double quotes in YAML make of an escape that means something else in a regular expression. */
const SWALLOWED = /[\b]|\u2029(?=\{)/g;

/** For a pattern that means just what it says, such as another tool's: a spelling that `refuseMisspelling` lets pass. */
export function unambiguous(source: string): string {
  const visible = source.replace(SWALLOWED, (character) => (character === "\b" ? "\\x08" : "\\u2029"));
  return literalIn(visible) ? `[/]${visible.slice(1)}` : visible;
}

/** Throws for two slips that leave a valid pattern, but one that never matches what was meant. */
function refuseMisspelling(source: string): void {
  const quoted = (pattern: string): string => `'${pattern.replaceAll("'", "''")}'`;
  const meant = source.replace(SWALLOWED, (character) => (character === "\b" ? "\\b" : "\\P"));
  const literal = literalIn(meant);
  if (literal) {
    const flags = literal.flags.replace(/[^ims]/g, "");
    const bare = quoted(unambiguous((flags && `(?${flags})`) + literal.pattern));
    throw new Error(
      `a regular expression has no slashes around it: write ${bare}, or ${quoted(unambiguous(meant))} to match the slashes too`,
    );
  }
  if (meant !== source)
    throw new Error(
      `double quotes have turned an escape into a control character: write ${quoted(meant)} in single quotes, or double each backslash`,
    );
}

/** Also takes `(?P<name>…)`, `\A`, `\z`, `\Z`, `[[:alpha:]]`, and `(?i)`, `(?s)` or `(?m)` at the start. */
export function compileRegex(source: string): RegExp {
  refuseMisspelling(source);
  const [inline = "", flags = ""] = /^\(\?([ims]+)\)/.exec(source) ?? [];
  const namesProperties = source.match(PART)?.some((part) => /^\\[pP]\{/.test(part));
  return new RegExp(source.slice(inline.length).replace(PART, translated), namesProperties ? `${flags}u` : flags);
}
