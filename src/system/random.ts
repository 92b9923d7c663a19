/** For ids that must differ, not for secrets. V8 seeds it from the kernel, and it spares us loading node:crypto. */
export function randomU64(): bigint {
  const half = (): bigint => BigInt(Math.floor(Math.random() * 2 ** 32));
  return (half() << 32n) | half();
}
