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

/** Also takes `(?P<name>…)`, `\A`, `\z`, `\Z`, `[[:alpha:]]`, and `(?i)`, `(?s)` or `(?m)` at the start. */
export function compileRegex(source: string): RegExp {
  const [inline = "", flags = ""] = /^\(\?([ims]+)\)/.exec(source) ?? [];
  const namesProperties = source.match(PART)?.some((part) => /^\\[pP]\{/.test(part));
  return new RegExp(source.slice(inline.length).replace(PART, translated), namesProperties ? `${flags}u` : flags);
}
