// Timers and the monotonic clock, run as fast as the code allows. It replaces them for the whole process.
const { setImmediate: realImmediate } = globalThis;

export class VirtualTime {
  nowMs = 0;
  #timers = [];

  constructor(t) {
    const clear = (timer) => {
      this.#timers = this.#timers.filter((each) => each !== timer);
    };
    const set = (run, delayMs = 0) => {
      const timer = { run, unref: () => timer, refresh: () => schedule() };
      const schedule = () => {
        clear(timer);
        timer.at = this.nowMs + delayMs;
        this.#timers.splice(this.#timers.findLastIndex(({ at }) => at <= timer.at) + 1, 0, timer);
        return timer;
      };
      return schedule();
    };
    const replacements = [
      [
        globalThis,
        { setTimeout: (run, delayMs) => set(run, Math.max(1, delayMs)), clearTimeout: clear, setImmediate: set },
      ],
      [process, { uptime: () => this.nowMs / 1000 }],
    ];
    for (const [holder, methods] of replacements) {
      const real = Object.fromEntries(Object.keys(methods).map((name) => [name, holder[name]]));
      Object.assign(holder, methods);
      t.after(() => Object.assign(holder, real));
    }
  }

  /** Stops early once `isOver`. */
  async pass(milliseconds, isOver = () => false) {
    const end = this.nowMs + milliseconds;
    for (await new Promise(realImmediate); !isOver(); await new Promise(realImmediate)) {
      if (!(this.#timers[0]?.at <= end)) {
        this.nowMs = end;
        return;
      }
      const timer = this.#timers.shift();
      this.nowMs = timer.at;
      timer.run();
    }
  }

  /** As a power cut does. */
  forgetTimers() {
    this.#timers = [];
  }
}
