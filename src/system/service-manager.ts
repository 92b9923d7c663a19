import { addon } from "./addon.ts";

// Taken out of the environment, so that no program we start speaks in our name.
const socket = process.env.NOTIFY_SOCKET;
delete process.env.NOTIFY_SOCKET;

/** Tells systemd of a change, such as `READY=1`, if it is listening. */
export function notifyServiceManager(state: string): void {
  if (socket) addon().sendDatagram(socket.replace(/^@/, "\0"), Buffer.from(state));
}
