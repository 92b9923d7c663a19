import { once } from "node:events";
import { connect } from "node:net";
import { ExtData, encode } from "@msgpack/msgpack";
import { HOST, portOf } from "../../test/support/basics.ts";
import type { Line } from "../corpus.ts";
import type { Work } from "./work.ts";

const CONNECTIONS = 4;
const ENTRIES_A_CHUNK = 100;

function chunksOf(corpus: Line[]): Uint8Array[] {
  const entries = corpus.map(({ file, number, text }, index) => {
    const time = Buffer.alloc(8);
    time.writeUInt32BE(1_741_083_330 + index);
    time.writeUInt32BE(index * 137, 4);
    return [new ExtData(0, time), { log: text, file, stream: "stdout", site: "depot-4", line: number }];
  });
  return Array.from({ length: Math.floor(entries.length / ENTRIES_A_CHUNK) }, (_, index) =>
    encode(["app", entries.slice(index * ENTRIES_A_CHUNK, (index + 1) * ENTRIES_A_CHUNK), { chunk: `chunk-${index}` }]),
  );
}

export const FLUENT_FORWARD: Work = {
  name: "Fluent forward, 100 a chunk",
  input: "fluent-forward",
  records: 10_000_000,
  async send({ listen }, corpus, total) {
    const chunks = chunksOf(corpus);
    let next = 0;
    const sender = async () => {
      const socket = connect(portOf(listen), HOST).setNoDelay();
      while (next * ENTRIES_A_CHUNK < total) {
        socket.write(chunks[next++ % chunks.length]);
        await once(socket, "data");
      }
      socket.destroy();
    };
    await Promise.all(Array.from({ length: CONNECTIONS }, sender));
  },
};
