// The executable's first script, which runs the real one from among the attachments. V8 needs a script's text for as long
// as it runs, to compile each function at its first call. Node would copy the text into the heap. Mapped from the
// executable instead, its megabyte is memory that the kernel can take back.
import { compileFunction } from "node:vm";
import type { Addon } from "./system/addon.ts";
import { loadAddon } from "./system/addon-embedded.ts";
import { readAttachment, withAttachment } from "./system/attachments.ts";
import { SCRIPT } from "./system/script.ts";

let addon: Addon | undefined;
try {
  addon = loadAddon([]) as Addon;
} catch {
  // The configuration may yet name a place to unpack it in, and a command that then still lacks it says why.
}

const text = addon ? withAttachment(SCRIPT.text, addon.mapText) : readAttachment(SCRIPT.text).toString();
const script = compileFunction(text, SCRIPT.parameters, {
  filename: SCRIPT.text,
  cachedData: readAttachment(SCRIPT.codeCache),
});
if (script.cachedDataRejected) process.emitWarning("V8 rejected the code cache");
script(require, addon);
