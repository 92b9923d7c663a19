import type { Socket } from "node:net";
import { hostname } from "node:os";

export interface Address {
  host: string;
  port: number;
}

export function formatAddress({ host, port }: Address): string {
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}

export function addressOfUrl(url: URL, defaultPort: number): Address {
  return { host: url.hostname.replace(/^\[|\]$/g, ""), port: Number(url.port || defaultPort) };
}

export function isLoopback(host: string): boolean {
  return host === "localhost" || host === "::1" || /^(::ffff:)?127(\.\d+){3}$/.test(host);
}

/** False for a Unix socket, and for any of this device's own addresses. */
export function isFromAnotherHost({ remoteAddress, localAddress }: Socket): boolean {
  return remoteAddress !== undefined && remoteAddress !== localAddress && !isLoopback(remoteAddress);
}

export function peerOf({ remoteAddress, remotePort }: Socket): string {
  return remoteAddress ? formatAddress({ host: remoteAddress, port: remotePort ?? 0 }) : "a local client";
}

/** The host that a message is from, if it does not say. */
export function senderOf({ remoteAddress }: { remoteAddress?: string }): string {
  return remoteAddress?.replace(/^::ffff:(?=\d+\.)/, "") || hostname();
}
