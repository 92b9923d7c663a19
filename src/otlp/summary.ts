export interface Summary {
  /** Log records, metrics or spans. */
  items: number;
  /** The first timestamp in Unix nanoseconds, or 0 if there is none. */
  time: bigint;
  /** The highest severity number, or 0 if there is none. */
  severity: number;
}

const memory = new ArrayBuffer(32);
const [time, numbers] = [new BigUint64Array(memory, 0, 1), new Uint32Array(memory, 8)];

/** Where the addon puts the `Summary` of native/addon/addon.h. Each call overwrites it. */
export const REPORT = {
  bytes: Buffer.from(memory),
  summary: (): Summary => ({ items: numbers[0] as number, time: time[0] as bigint, severity: numbers[1] as number }),
  progress: () => ({ read: numbers[2] as number, written: numbers[3] as number, isFull: numbers[4] === 1 }),
};
