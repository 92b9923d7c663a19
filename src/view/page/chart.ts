import uPlot from "uplot";
import type { Level, Volume } from "../messages.ts";
import { formatCompact } from "./format.ts";

/** From the bottom of a bar up. The gravest share a baseline, where a few of them are easiest to see. */
export const STACK: Level[] = ["fatal", "error", "warn", "info", "debug", "trace"];

const FONT = "11px system-ui, sans-serif";

/** A tick's least step in milliseconds; its label; and a second line for a new year, month and day. */
const TICKS = [
  [365 * 86_400_000, "{YYYY}", null, null, null, null, null, null, 1],
  [28 * 86_400_000, "{MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [86_400_000, "{MMM} {D}", "\n{YYYY}", null, null, null, null, null, 1],
  [60_000, "{HH}:{mm}", "\n{MMM} {D}", null, "\n{MMM} {D}", null, null, null, 1],
  [1000, "{HH}:{mm}:{ss}", "\n{MMM} {D}", null, "\n{MMM} {D}", null, null, null, 1],
  [1, "{ss}.{fff}", "\n{HH}:{mm}", null, null, null, "\n{HH}:{mm}", null, 1],
];

/** Read at each drawing, so that the chart follows the theme. */
const colour = (name: string) => (): string => getComputedStyle(document.body).getPropertyValue(`--${name}`);

export const bucketsIn = ({ counts }: Volume): number => Math.max(0, ...STACK.map((at) => counts[at]?.length ?? 0));

/** Bars of lines by severity. `onLayout` is called whenever times may have moved on the screen. */
export class Chart {
  readonly #plot: uPlot;
  #span: [number, number] = [0, 1];

  constructor(within: HTMLElement, onLayout: () => void) {
    const axis = { font: FONT, stroke: colour("muted"), ticks: { show: false } };
    const bars = uPlot.paths.bars?.({ size: [0.84, Number.POSITIVE_INFINITY] });
    const series = STACK.map((level) => ({ fill: colour(`${level}-bar`), width: 0, paths: bars }));
    const sizeOf = () => ({ width: within.clientWidth, height: within.clientHeight });
    const options: uPlot.Options = {
      ...sizeOf(),
      ms: 1,
      tzDate: (time) => uPlot.tzDate(new Date(time), "Etc/UTC"),
      padding: [24, 22, 0, 0],
      legend: { show: false },
      // Its own dragging knows only the mouse, so timeline.ts does that.
      cursor: { show: false },
      scales: { x: { range: () => this.#span }, y: { range: (_plot, _least, most) => [0, Math.max(most, 2)] } },
      axes: [
        { ...axis, grid: { show: false }, size: 34, gap: 4, space: 80, values: TICKS },
        {
          ...axis,
          grid: { stroke: colour("border"), width: 1 },
          size: 44,
          space: 26,
          incrs: Array.from({ length: 30 }, (_, index) => ([1, 2, 5][index % 3] ?? 1) * 10 ** Math.floor(index / 3)),
          values: (_plot, ticks) => ticks.map((tick) => formatCompact(tick)),
        },
      ],
      series: [{}, ...series.reverse().map((each) => ({ ...each, points: { show: false } }))],
      hooks: { draw: [onLayout] },
    };
    this.#plot = new uPlot(options, [[], ...STACK.map(() => [])], within);
    new ResizeObserver(() => this.#plot.setSize(sizeOf())).observe(within);
  }

  /** The element that covers the bars exactly. */
  get area(): HTMLElement {
    return this.#plot.over;
  }

  get span(): readonly [number, number] {
    return this.#span;
  }

  show(volume: Volume): void {
    const { start, step, counts } = volume;
    const times = Array.from({ length: bucketsIn(volume) }, (_, index) => start + (index + 0.5) * step);
    this.#span = [start, start + Math.max(1, times.length) * step];
    let heights = times.map(() => 0);
    const stacked = STACK.map((level) => {
      heights = heights.map((height, index) => height + (counts[level]?.[index] ?? 0));
      return heights;
    });
    // The tallest are drawn first, and each of the others covers the foot of the one before.
    this.#plot.setData([times, ...stacked.reverse()]);
  }

  repaint(): void {
    this.#plot.redraw();
  }
}
