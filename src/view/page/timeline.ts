import { counted, grouped } from "../../system/text.ts";
import type { Filters, Level, ShownMark, Volume } from "../messages.ts";
import { changeView, narrowTo } from "./address.ts";
import { bucketsIn, Chart, STACK } from "./chart.ts";
import { button, byId, element } from "./dom.ts";
import { formatCompact, formatSpan, toIso } from "./format.ts";
import { kindsOf, pinOf } from "./marks.ts";
import { Question } from "./question.ts";

const PIXELS_A_BAR = 9;
const PIXELS_A_BADGE = 18;

/** A boot comes a little before its first line, so a mark this near to the span is pinned to its edge. */
const PIN_MARGIN = 0.02;

/** A shorter drag is a click, which narrows to one bar. */
const LEAST_DRAG_PIXELS = 5;

const sum = (counts: number[] = []): number => counts.reduce((total, count) => total + count, 0);

/** The chart with its legend and marks, and what pointing at it does. */
export class Timeline {
  readonly #question = new Question("volume");
  readonly #pins = element("div", "pins");
  readonly #selection = element("div", "selection");
  readonly #tip = element("div", "tip");
  readonly #chart = new Chart(byId("chart"), () => this.#placePins());
  #volume: Volume = { start: 0, step: 1, counts: {} };
  #marks: ShownMark[] = [];
  #dragStart: number | undefined;

  constructor() {
    const { area } = this.#chart;
    area.append(this.#selection, this.#pins, this.#tip);
    area.addEventListener("pointerdown", (event) => {
      if (event.target !== area || event.button !== 0) return;
      this.#dragStart = this.#shareAt(event);
      area.setPointerCapture(event.pointerId);
    });
    area.addEventListener("pointermove", (event) => (event.target === area ? this.#point(event) : this.#leave()));
    area.addEventListener("pointerup", (event) => this.#finishDrag(event));
    for (const name of ["pointerleave", "pointercancel"]) area.addEventListener(name, () => this.#leave());
    byId("undated").addEventListener("click", () =>
      changeView({ until: toIso(this.#volume.undatedUntil ?? 0), live: undefined }),
    );
    this.#leave();
  }

  /** Resolves to whether it got to the end. A quiet one keeps the old bars until then. */
  async show(filters: Filters, isQuiet = false): Promise<boolean> {
    const progress = byId<HTMLProgressElement>("progress");
    const buckets = Math.max(20, Math.min(200, Math.round(byId("chart").clientWidth / PIXELS_A_BAR)));
    let latest: Volume | undefined;
    Object.assign(progress, { hidden: isQuiet, value: 0 });
    const isComplete = await this.#question.ask(
      { ...filters, buckets },
      {
        value: (volume) => {
          latest = volume;
          if (!isQuiet) this.#draw(volume);
        },
        progress: (value) => Object.assign(progress, { value }),
        error: () => this.#draw({ ...this.#volume, counts: {} }),
      },
    );
    if (isComplete && latest) this.#draw(latest);
    if (!this.#question.isPending) progress.hidden = true;
    return isComplete;
  }

  get isLoading(): boolean {
    return this.#question.isPending;
  }

  stop(): void {
    if (this.isLoading) byId("total").append(" so far");
    this.#question.cancel();
    byId("progress").hidden = true;
  }

  showMarks(marks: ShownMark[]): void {
    this.#marks = marks;
    this.#placePins();
  }

  /** Moves the ends of the span, each by a multiple of its length. */
  shift(startBy: number, endBy: number): void {
    if (bucketsIn(this.#volume) > 0) narrowTo(this.#timeAt(startBy), this.#timeAt(1 + endBy));
  }

  repaint(): void {
    this.#chart.repaint();
  }

  #draw(volume: Volume): void {
    this.#volume = volume;
    this.#chart.show(volume);
    const totals = STACK.map((level) => [level, sum(volume.counts[level])] as const).filter(([, count]) => count > 0);
    const keyOf = (level: Level, count: number): HTMLElement => {
      const key = button(`key ${level}`, () => changeView({ severity: level }), `${level} `);
      key.append(element("b", "", formatCompact(count)));
      return Object.assign(key, { title: `Show ${level} and above` });
    };
    byId("chart").classList.toggle("empty", bucketsIn(volume) === 0);
    byId("undated").hidden = volume.undatedUntil === undefined;
    byId("total").textContent = counted(sum(totals.map(([, count]) => count)), "line");
    byId("span").textContent = bucketsIn(volume) > 0 ? `${formatSpan(...this.#chart.span)} UTC` : "";
    byId("legend").replaceChildren(...totals.map(([level, count]) => keyOf(level, count)));
  }

  #placePins(): void {
    const [start, end] = this.#chart.span;
    const margin = (end - start) * PIN_MARGIN;
    const groups: { share: number; marks: [ShownMark, ...ShownMark[]] }[] = [];
    for (const mark of this.#marks.filter(({ timeMs }) => timeMs >= start - margin && timeMs <= end + margin)) {
      const share = Math.max(0, Math.min(1, (mark.timeMs - start) / (end - start)));
      const last = groups.at(-1);
      const apart = last ? (share - last.share) * this.#chart.area.clientWidth : 0;
      if (last && apart < PIXELS_A_BADGE * kindsOf(last.marks).length) last.marks.push(mark);
      else groups.push({ share, marks: [mark] });
    }
    const pins = groups.map(({ share, marks }) => {
      const pin = pinOf(marks);
      pin.style.left = `${share * 100}%`;
      pin.style.setProperty("--along", String(share));
      return pin;
    });
    this.#pins.replaceChildren(...pins);
  }

  /** How far along the bars the pointer is, from 0 to 1. */
  #shareAt({ clientX }: PointerEvent): number {
    const { left, width } = this.#chart.area.getBoundingClientRect();
    return Math.max(0, Math.min(0.9999, (clientX - left) / width));
  }

  #timeAt(share: number): number {
    const [start, end] = this.#chart.span;
    return start + share * (end - start);
  }

  /** What has been dragged over, or else the bar under the pointer. */
  #chosen(event: PointerEvent): { from: number; to: number; bucket?: number } {
    const share = this.#shareAt(event);
    const other = this.#dragStart ?? share;
    if (Math.abs(share - other) * this.#chart.area.clientWidth >= LEAST_DRAG_PIXELS)
      return { from: Math.min(share, other), to: Math.max(share, other) };
    const buckets = Math.max(1, bucketsIn(this.#volume));
    const bucket = Math.floor(share * buckets);
    return { from: bucket / buckets, to: (bucket + 1) / buckets, bucket };
  }

  #point(event: PointerEvent): void {
    const { from, to, bucket } = this.#chosen(event);
    const rows = STACK.flatMap((level) => {
      const count = bucket === undefined ? 0 : this.#volume.counts[level]?.[bucket];
      return count ? [element("div", `key ${level}`, `${level} `, element("b", "", grouped(count)))] : [];
    });
    this.#tip.replaceChildren(formatSpan(this.#timeAt(from), this.#timeAt(to)), ...rows);
    const isOnLeft = this.#shareAt(event) < 0.5;
    const offset = `${(isOnLeft ? this.#shareAt(event) : 1 - this.#shareAt(event)) * 100}%`;
    Object.assign(this.#tip.style, { left: isOnLeft ? offset : "", right: isOnLeft ? "" : offset });
    Object.assign(this.#selection.style, { left: `${from * 100}%`, width: `${(to - from) * 100}%` });
    this.#tip.hidden = this.#selection.hidden = false;
  }

  #finishDrag(event: PointerEvent): void {
    if (this.#dragStart === undefined) return;
    const { from, to } = this.#chosen(event);
    this.#leave();
    narrowTo(this.#timeAt(from), this.#timeAt(to));
  }

  #leave(): void {
    this.#dragStart = undefined;
    this.#tip.hidden = this.#selection.hidden = true;
  }
}
