// `ljd view` on a large spool, asked what its page asks when it opens, in the same order. Each time is from the start.
import { startView } from "../test/support/view.ts";
import { peakMiB } from "./process.ts";
import type { Figures } from "./trial.ts";

export async function viewTrial(directory: string): Promise<Figures> {
  const view = await startView(undefined, directory);
  const figures: Figures = {};
  const startedAt = performance.now();
  const timed = async (name: string, answer: Promise<unknown>): Promise<void> => {
    await answer;
    figures[`page: ${name}, s`] = (performance.now() - startedAt) / 1000;
  };
  try {
    figures["page: peak MiB"] = await peakMiB(view.child.pid, () =>
      Promise.all([
        timed("lines", view.lines()),
        timed("marks", view.ask("history")),
        view.ask("delivery"),
        timed("timeline", view.ask("volume"))
          .then(() => timed("services", view.ask("services")))
          .then(() => timed("check for damage", view.ask("history", { thorough: true }))),
      ]),
    );
    return figures;
  } finally {
    await view.stop();
  }
}
