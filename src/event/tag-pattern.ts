// Fluentd's patterns: `*` is one part of a tag, `**` any number of parts, `{a,b}` either, and a space separates patterns.

const MAX_ALTERNATIVES = 1024;

function alternativesOf(pattern: string): string[] {
  const [, before, choices, after] = /^(.*?)\{([^{}]*)\}(.*)$/s.exec(pattern) ?? [];
  if (choices === undefined) return [pattern];
  const all = choices.split(",").flatMap((choice) => alternativesOf(before + choice + after));
  if (all.length > MAX_ALTERNATIVES) throw new Error(`a tag pattern has over ${MAX_ALTERNATIVES} alternatives`);
  return all;
}

/** Wildcard matching with one point to back up to, so no tag can make it slow. */
function matchesWith<P, T>(
  pattern: ArrayLike<P>,
  subject: ArrayLike<T>,
  any: P,
  same: (part: P, item: T) => boolean,
): boolean {
  let [at, item, wildcardAt, wildcardItem] = [0, 0, -1, 0];
  while (item < subject.length) {
    if (pattern[at] === any) [wildcardAt, wildcardItem] = [at++, item];
    else if (at < pattern.length && same(pattern[at] as P, subject[item] as T)) [at, item] = [at + 1, item + 1];
    else if (wildcardAt >= 0) [at, item] = [wildcardAt + 1, ++wildcardItem];
    else return false;
  }
  while (pattern[at] === any) at++;
  return at === pattern.length;
}

/** `*` stands for any text. */
export function fitsWildcards(pattern: string, text: string): boolean {
  return matchesWith(pattern, text, "*", (a, b) => a === b);
}

export function tagMatcher(patterns: string): (tag: string) => boolean {
  const alternatives = patterns.trim().replace(/, +/g, ",").split(/\s+/).flatMap(alternativesOf);
  if (alternatives.some((each) => /[{}]/.test(each))) throw new Error("a tag pattern has an unmatched brace");
  const split = alternatives.map((each) => each.split("."));
  let latest = { tag: "", matches: alternatives.includes("**") };
  return (tag) => {
    if (tag === latest.tag) return latest.matches;
    const parts = tag === "" ? [] : tag.split(".");
    latest = { tag, matches: split.some((pattern) => matchesWith(pattern, parts, "**", fitsWildcards)) };
    return latest.matches;
  };
}
