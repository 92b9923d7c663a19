import { once } from "node:events";
import { createServer } from "node:http";
import { childrenOf } from "../src/otlp/protobuf.ts";
import { summarize } from "../src/otlp/walk.ts";
import { addon } from "../src/system/addon.ts";
import { freeAddress, HOST, portOf } from "../test/support/basics.ts";

/** The same for any order of the same bodies. */
export function checksumOf(request: Buffer): number {
  const records = childrenOf(request, 1)
    .flatMap((group) => childrenOf(group, 2))
    .flatMap((scope) => childrenOf(scope, 2));
  return records
    .flatMap((record) => childrenOf(record, 5))
    .reduce((sum, body) => (sum + addon().crc32c(body, 0, body.length, 0)) >>> 0, 0);
}

/** An OTLP/HTTP collector that only counts. */
export class Destination {
  readonly address = freeAddress();
  records = 0;
  checksum = 0;
  wantsChecksum = false;
  readonly #server = createServer((request, response) => {
    const chunks: Buffer[] = [];
    request.on("data", (chunk) => chunks.push(chunk));
    request.on("end", () => {
      const body = Buffer.concat(chunks);
      response.writeHead(200, { "content-type": "application/x-protobuf", "content-length": 0 }).end();
      this.records += summarize("logs", body).items;
      if (this.wantsChecksum) this.checksum = (this.checksum + checksumOf(body)) >>> 0;
    });
  });

  async up() {
    await once(this.#server.listen(portOf(this.address), HOST), "listening");
  }

  close() {
    this.#server.close().closeAllConnections();
  }
}
