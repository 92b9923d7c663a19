// The segment format as another program would write and read it: from the format page, with none of our code.
export function crc32c(bytes) {
  let crc = 0xffffffff;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0x82f63b78 : 0);
  }
  return ~crc >>> 0;
}

export function littleEndian(value, length) {
  return Buffer.from(Array.from({ length }, (_, index) => Number((BigInt(value) >> BigInt(8 * index)) & 0xffn)));
}

function uvarint(value) {
  const rest = BigInt(value);
  return rest < 128n ? [Number(rest)] : [Number(rest & 127n) | 128, ...uvarint(rest >> 7n)];
}

export function foreignBlock(records, { extension = Buffer.alloc(0), count = records.length } = {}) {
  const baseSeq = records[0].seq;
  const baseTime = records.map(({ time = 0n }) => time).reduce((a, b) => (a < b ? a : b));
  const body = Buffer.concat(
    records.flatMap(({ type = 1, seq, time = 0n, payload }) => [
      Buffer.from([type, ...uvarint(seq - baseSeq), ...uvarint(time - baseTime), ...uvarint(payload.length)]),
      payload,
    ]),
  );
  const sizes = [littleEndian(body.length, 4), littleEndian(body.length, 4), littleEndian(count, 4)];
  const front = Buffer.concat([
    Buffer.from([1, 0, 0, 0]),
    littleEndian(40 + extension.length, 2),
    Buffer.alloc(2),
    ...sizes,
  ]);
  const back = Buffer.concat([littleEndian(baseSeq, 8), littleEndian(baseTime, 8), extension]);
  const checked = Buffer.concat([front, littleEndian(crc32c(Buffer.concat([front, back])), 4), back, body]);
  return Buffer.concat([Buffer.from("OTLPBLK!"), checked, littleEndian(crc32c(checked), 4)]);
}

export function lz4Decode(coded) {
  const plain = [];
  let at = 0;
  const lengthFrom = (nibble) => {
    let length = nibble;
    for (let more = nibble === 15; more; more = coded[at++] === 255) length += coded[at];
    return length;
  };
  while (at < coded.length) {
    const token = coded[at++];
    for (let left = lengthFrom(token >> 4); left > 0; left--) plain.push(coded[at++]);
    if (at === coded.length) break;
    const distance = coded[at++] | (coded[at++] << 8);
    for (let left = lengthFrom(token & 15) + 4; left > 0; left--) plain.push(plain[plain.length - distance]);
  }
  return Buffer.from(plain);
}

/** Every block of an undamaged segment. It throws on a wrong checksum. */
export function blocksIn(segment) {
  const blocks = [];
  for (let offset = 0; offset < segment.length; ) {
    if (segment[offset] === 0) {
      offset++;
      continue;
    }
    const block = segment.subarray(offset);
    const bodyStart = 8 + block.readUInt16LE(12);
    const bodyEnd = bodyStart + block.readUInt32LE(20);
    const header = Buffer.concat([block.subarray(8, 28), block.subarray(32, bodyStart)]);
    const intact =
      crc32c(header) === block.readUInt32LE(28) && crc32c(block.subarray(8, bodyEnd)) === block.readUInt32LE(bodyEnd);
    if (block.toString("latin1", 0, 8) !== "OTLPBLK!" || block[8] !== 1 || !intact)
      throw new Error(`bad block at ${offset}`);
    blocks.push({
      offset,
      end: offset + bodyEnd + 4,
      codec: block[9],
      plainLength: block.readUInt32LE(16),
      count: block.readUInt32LE(24),
      baseSeq: block.readBigUInt64LE(32),
      baseTime: block.readBigUInt64LE(40),
      body: block.subarray(bodyStart, bodyEnd),
    });
    offset += bodyEnd + 4;
  }
  return blocks;
}

export function recordsIn({ baseSeq, baseTime }, plain) {
  const records = [];
  let at = 0;
  const next = () => (plain[at] < 128 ? BigInt(plain[at++]) : BigInt(plain[at++] & 127) | (next() << 7n));
  while (at < plain.length) {
    const record = { type: plain[at++], seq: baseSeq + next(), time: baseTime + next() };
    const length = Number(next());
    records.push({ ...record, payload: plain.subarray(at, at + length) });
    at += length;
  }
  return records;
}
