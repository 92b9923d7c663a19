import type { Readable } from "node:stream";
import type { Event } from "../event/event.ts";
import { defineInput } from "../ingest/input.ts";
import { listOf, optional, withDefault } from "../options/schema.ts";
import { choice, MIB, path, text } from "../options/values.ts";
import { readJournalEntry } from "../parsers/journal.ts";
import { LineSplitter } from "../protocols/lines.ts";
import { FrameReader } from "../system/frame-reader.ts";
import { supervise } from "./text/command.ts";
import { checkParser, TEXT_OPTIONS } from "./text/reader.ts";
import { runReading } from "./text/run.ts";

const MAX_ENTRY_BYTES = 4 * MIB;

export const journal = defineInput({
  type: "journal",
  about: "systemd's journal, through `journalctl`. Its cursor is saved after the sync.",
  options: {
    units: withDefault(listOf(text), [], "Only these units."),
    directory: optional(path, "Journal files other than the system's."),
    start: withDefault(choice(["beginning", "end"]), "beginning", "Where to start, the first time."),
    ...TEXT_OPTIONS,
  },
  check: checkParser,
  create: (options, context) =>
    runReading(options, context, { resumable: true }, async (reading) => {
      const { reader, stop } = reading;
      const { units, directory, start } = options;
      const checkpoints = reading.checkpoints();
      const channel = reader.channel();
      /** The cursor after each write, by the count of entries so far. */
      const unstored: { count: number; cursor: string | undefined }[] = [];
      let cursor = checkpoints.get<string>("cursor");
      let count = 0;

      const stored = (resumeAt: number): void => {
        const done = unstored.splice(0, unstored.findLastIndex((each) => each.count <= resumeAt) + 1);
        if (done.length > 0) checkpoints.set("cursor", done.at(-1)?.cursor);
      };
      const read = async (output: Readable): Promise<void> => {
        const lines = new LineSplitter({ maxBytes: MAX_ENTRY_BYTES });
        const chunks = new FrameReader(output);
        for (let bytes = await chunks.chunk(); bytes; bytes = await chunks.chunk()) {
          const events: Event[] = [];
          lines.push(bytes, (line) => {
            const event = reader.eventOf(line, reader.now());
            cursor = readJournalEntry(line, event) ?? cursor;
            event.position = count++;
            events.push(reader.withinLimit(event));
          });
          unstored.push({ count, cursor });
          await channel.write(events, { next: count, stored });
        }
      };
      const command = (): string[] => [
        // Without --merge, following would skip what an earlier boot left unread.
        ...["journalctl", "--follow", "--merge", "--all", "--quiet", "--output=json"],
        ...(cursor ? ["--no-tail", `--after-cursor=${cursor}`] : [start === "end" ? "--lines=0" : "--no-tail"]),
        ...units.map((unit) => `--unit=${unit}`),
        ...(directory ? [`--directory=${directory}`] : []),
      ];
      const failed = (complaint: string): void => {
        if (/seek to cursor/i.test(complaint)) cursor = undefined;
      };

      await supervise({ command, read, failed }, context.log, stop);
      await channel.flush();
    }),
});
