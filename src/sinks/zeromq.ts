import { DELIVERED, defineSink, eachEventOf, type Sink } from "../delivery/sink.ts";
import type { Format } from "../event/formats.ts";
import { format } from "../event/options.ts";
import { socketAddress } from "../options/endpoint.ts";
import { required, withDefault } from "../options/schema.ts";
import { outcomeOfError } from "../protocols/exchange.ts";
import { type Conversation, Link } from "../protocols/link.ts";
import { greeting, messageFrame, ping, ready, requireReady, takeFrame, takeGreeting } from "../protocols/zmtp.ts";
import { formatAddress } from "../system/address.ts";
import type { Endpoint } from "../system/connect.ts";
import { endpointOf, TIMEOUT_OPTION } from "./socket-destination.ts";

export const zeromq = defineSink({
  type: "zeromq",
  about: "A ZeroMQ PUSH socket. Each event is a frame.",
  options: {
    url: required(socketAddress(["tcp", "unix"]), "Where the PULL socket is bound. `unix` is ZeroMQ's `ipc`."),
    format: withDefault(format, "logstash", "Of each frame."),
    ...TIMEOUT_OPTION,
  },
  create: (options) => pushSink(endpointOf(options), options.format),
});

async function greet(peer: Conversation): Promise<{ answersPing: boolean }> {
  await peer.write([greeting()]);
  const facts = await peer.read(takeGreeting);
  await peer.write([ready("PUSH")]);
  requireReady(await peer.read(takeFrame), "PULL");
  return facts;
}

export function pushSink(endpoint: Endpoint, frameOf: Format): Sink {
  const link = new Link(endpoint, greet);
  return {
    signals: ["logs"],
    send(batch, abort) {
      const frames = Buffer.concat(
        Array.from(eachEventOf(batch), (event) => messageFrame(Buffer.from(frameOf(event)))).flat(),
      );
      return link
        .exchange(abort, async (peer, { answersPing }) => {
          // A peer reads in order, so its answer to a PING shows that it has every frame before.
          await peer.write(answersPing ? [frames, ping()] : [frames]);
          if (!answersPing) await peer.untilReceived();
          else while ((await peer.read(takeFrame)).command !== "PONG");
          return DELIVERED;
        })
        .catch((error) => outcomeOfError(error, formatAddress(endpoint)));
    },
    close: () => link.close(),
  };
}
