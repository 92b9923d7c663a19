/** What the build and `loader.ts` agree on: the names of the bundled script's attachments, and what it is given. */
export const SCRIPT = { text: "ljd.cjs", codeCache: "ljd.cache", parameters: ["require", "loadersAddon"] };
