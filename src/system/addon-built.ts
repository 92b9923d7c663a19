import { createRequire } from "node:module";

/** For code that runs from source, as the tests do, some with a build of their own. The executable has addon-embedded.ts in its place. */
export function loadAddon(_lastResorts: string[]): unknown {
  return createRequire(import.meta.url)(process.env.LJD_ADDON ?? "../../dist/logjet.node");
}
