import type { ShownLine } from "../messages.ts";
import { changeView } from "./address.ts";
import { button, element } from "./dom.ts";
import { visible } from "./format.ts";
import { highlighted, rowOf } from "./line-row.ts";
import { Question } from "./question.ts";

const NEIGHBOURS_A_STEP = 5;

/** What shows under a line that is open. */
export function detailsOf(line: ShownLine): HTMLElement {
  const neighbours = element("div", "neighbours");
  let count = 0;
  const more = button("show-neighbours", () => {
    count = count * 2 + NEIGHBOURS_A_STEP;
    more.textContent = "More neighbours";
    void showNeighbours(line, count, neighbours);
  });
  more.textContent = "Show neighbours";
  const copy = button("", () => void copyText(line.json, copy), "Copy JSON");
  const service = line.origin.find(([name]) => name === "service")?.[1] ?? "";
  const onlyService = service && button("", () => changeView({ service }), "Only this service");
  const pairs = [["time", line.time], ...line.fields, ...line.origin].flatMap(([name = "", value = ""]) => [
    element("dt", "", visible(name)),
    element("dd", "", ...highlighted(value)),
  ]);
  return element(
    "div",
    "details",
    element("pre", "", ...highlighted(line.message)),
    element("dl", "", ...pairs),
    element("div", "actions", more, onlyService, copy),
    neighbours,
  );
}

/** The lines that were stored around it, whatever the filters are. */
async function showNeighbours(line: ShownLine, limit: number, within: HTMLElement): Promise<void> {
  const rowsGoing = async (direction: string): Promise<HTMLElement[]> => {
    const rows: HTMLElement[] = [];
    await new Question("lines").ask(
      { direction, from: line.place, limit },
      {
        value: ({ lines }) => rows.push(...lines.map(rowOf)),
        error: (message) => rows.push(element("p", "problem", message)),
      },
    );
    return rows;
  };
  const [newer, older] = await Promise.all([rowsGoing("forward"), rowsGoing("backward")]);
  const own = rowOf(line);
  own.classList.add("own");
  within.replaceChildren(...newer.reverse(), own, ...older);
}

async function copyText(text: string, pressed: HTMLElement): Promise<void> {
  try {
    await navigator.clipboard.writeText(text);
    pressed.textContent = "Copied";
  } catch {
    // Browsers keep the clipboard from a plain HTTP page on another host, so the user must copy it.
    const shown = element("pre", "", text);
    pressed.parentElement?.after(shown);
    pressed.remove();
    getSelection()?.selectAllChildren(shown);
  }
}
