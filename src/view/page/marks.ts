import type { ShownMark } from "../messages.ts";
import { narrowTo } from "./address.ts";
import { button, element } from "./dom.ts";
import { formatTime, visible } from "./format.ts";

/** Each kind has a shape as well as a colour, for those who cannot tell the colours apart. */
const SYMBOLS: Record<ShownMark["kind"], string> = {
  boot: "↑",
  "unclean-stop": "×",
  "clock-step": "±",
  loss: "−",
  gap: "?",
  damage: "!",
};

/** What led up to a mark matters more than what followed it. */
const BEFORE_MS = 5 * 60_000;
const AFTER_MS = 60_000;

const badgeOf = (kind: ShownMark["kind"]): HTMLElement => element("span", `badge ${kind}`, SYMBOLS[kind]);

const lookAround = ({ timeMs }: ShownMark): void => narrowTo(timeMs - BEFORE_MS, timeMs + AFTER_MS);

export const kindsOf = (marks: ShownMark[]): ShownMark["kind"][] => [...new Set(marks.map(({ kind }) => kind))];

/** For the timeline. It stands for all of these marks, which are too close together to tell apart, and shows each kind. */
export function pinOf(marks: [ShownMark, ...ShownMark[]]): HTMLElement {
  const gravest = marks.find(({ kind }) => kind === "damage" || kind === "loss") ?? marks[0];
  const badges = element("span", "badges", ...kindsOf(marks).map(badgeOf));
  const pin = button(`pin ${gravest.kind}`, () => lookAround(gravest), badges);
  const texts = marks.slice(0, 8).map(({ timeMs, text }) => `${formatTime(timeMs)}  ${visible(text)}`);
  pin.title = texts.join("\n");
  pin.ariaLabel = pin.title;
  return pin;
}

/** For the list at the side. */
export function entryOf(mark: ShownMark): HTMLElement {
  const text = element("span", "", visible(mark.text), element("time", "", formatTime(mark.timeMs)));
  return button("event", () => lookAround(mark), badgeOf(mark.kind), text);
}
