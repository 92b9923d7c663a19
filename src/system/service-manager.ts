import { sendDatagram } from "./datagrams.ts";

// Taken out of the environment, so that no program we start speaks in our name.
const socket = process.env.NOTIFY_SOCKET;
delete process.env.NOTIFY_SOCKET;

/** Tells systemd of a change, such as `READY=1`, if it is listening. */
export function notifyServiceManager(state: string): void {
  try {
    if (socket) sendDatagram(socket.replace(/^@/, "\0"), Buffer.from(state));
  } catch {
    // It will act on our silence as it sees fit.
  }
}
