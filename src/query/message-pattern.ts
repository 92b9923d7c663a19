import { shortened } from "../system/text.ts";

const MASK = "#";
/** Far more is read than is kept, so that long and short ids still leave the same pattern. */
const LENGTH = { read: 1000, kept: 160 };

const IDS = [
  // A UUID, or a MAC or IPv6 address. Some of their groups may have no digit.
  /[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|[\da-f]{1,4}(?:::?[\da-f]{1,4}){2,}/,
  // A hexadecimal number. A short one needs a digit, to tell it from a word such as "bad".
  /0x[\da-f]+|[\da-f]{8,}|(?=[a-f]*\d)[\da-f]{4,}/,
  // A long word with a digit inside it, such as a token.
  /(?=[a-z]*\d+[a-z])(?!\d+[a-z]+\b)[a-z\d]{10,}/,
];
/** One look rules out an ordinary word, which is quicker than trying each kind of id on it. */
const MAY_BE_AN_ID = /(?=[a-z]*[\d:]|[a-f]{8})/;
/** Any other number, with its sign. Units and names stay: `#ms`, `eth#`. */
const NUMBER = /(?:\B-)?\d+/;
/** A fraction or a port, whichever of those it follows. */
const FURTHER_PARTS = /(?:[.,:]\d+)*/;

const VARIABLE_PARTS = new RegExp(
  `(?:\\b${MAY_BE_AN_ID.source}(?:${IDS.map(({ source }) => source).join("|")})\\b|${NUMBER.source})${FURTHER_PARTS.source}`,
  "gi",
);

/** What a message has in common with those that differ only in their numbers and ids. */
export function patternOf(message: string): string {
  return shortened(message.slice(0, LENGTH.read).replace(VARIABLE_PARTS, MASK).trim(), LENGTH.kept);
}
