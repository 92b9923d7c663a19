import { counted, formatSize } from "../../system/text.ts";
import type { Delivery, ServiceShare, ShownMark, ShownPart } from "../messages.ts";
import { changeView, currentView } from "./address.ts";
import { button, byId, element, meter } from "./dom.ts";
import { formatCompact, visible } from "./format.ts";
import { entryOf } from "./marks.ts";

const MOST_SERVICES = 12;
const MOST_EVENTS = 50;

/** Largest first. `progress` is the share of the spool that has been counted. */
export function showServices(services: ServiceShare[], progress: number): void {
  const total = services.reduce((sum, { bytes }) => sum + bytes, 0);
  const chosen = currentView().service;
  const entries = services.slice(0, MOST_SERVICES).map(({ name, lines, bytes }) => {
    const entry = button(
      "share",
      () => changeView({ service: name === chosen ? undefined : name }),
      element("span", "name", visible(name) || "(no service)"),
      element("span", "muted", `${formatCompact(lines)} · ${formatSize(bytes)}`),
      meter(bytes / total),
    );
    const title = `${counted(lines, "line")}, ${Math.round((100 * bytes) / total)}% of the bytes`;
    return Object.assign(entry, { title, disabled: name === "", ariaPressed: String(name === chosen) });
  });
  const rest = services.length - entries.length;
  const notes = [
    rest > 0 && `and ${rest} more`,
    progress < 1 && services.length > 0 && `From ${Math.floor(progress * 100)}% of the spool so far`,
  ];
  byId("services").replaceChildren(...entries, ...notes.flatMap((note) => (note ? element("p", "muted", note) : [])));
  byId("services").ariaBusy = "false";
}

export function showEvents(marks: ShownMark[]): void {
  const rest = marks.length - MOST_EVENTS;
  byId("events").replaceChildren(...marks.slice(-MOST_EVENTS).reverse().map(entryOf));
  if (rest > 0) byId("events").append(element("p", "muted", `and ${rest} earlier, which the timeline shows`));
}

export function showDamageCheck(progress: number): void {
  byId("events").querySelector(".checking")?.remove();
  byId("events").prepend(element("p", "muted checking", `Checking for damage… ${Math.floor(progress * 100)}%`));
}

export function showDelivery({ path, summary, health, store, parts }: Delivery): void {
  document.title = `${path} · logjet`;
  byId("path").textContent = path;
  byId("delivery").replaceChildren(
    element("p", `verdict ${health}`, summary),
    ...store.map((line) => element("p", "muted", line)),
    ...parts.map(cardOf),
  );
}

function cardOf({ title, health, details, quotas }: ShownPart): HTMLElement {
  const [, heading = "", reason = ""] = /^([^:]*:?[^:]*)(.*)$/s.exec(visible(title)) ?? [];
  return element(
    "div",
    "card",
    element("h3", health, element("b", "", heading), reason),
    ...details.flatMap((line) => [
      // A figure stays on one row with its word.
      element("p", "muted", visible(line).replace(/(\d) /g, "$1\u00a0")),
      ...quotas.filter(({ name }) => line.startsWith(`${name} quota`)).map(({ share }) => meter(share)),
    ]),
  );
}

export function showProblem(id: "events" | "delivery", message: string): void {
  byId(id).replaceChildren(element("p", "problem", message));
}
