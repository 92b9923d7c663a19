// The page of `ljd view`: it shows whatever its address says, and every control only changes the address.
import type { Filters } from "../messages.ts";
import { currentFilters, currentView, onView } from "./address.ts";
import { byId } from "./dom.ts";
import { LineList } from "./line-list.ts";
import { Question } from "./question.ts";
import { connectShortcuts } from "./shortcuts.ts";
import { showDamageCheck, showDelivery, showEvents, showProblem, showServices } from "./sidebar.ts";
import { connectTheme } from "./theme.ts";
import { Timeline } from "./timeline.ts";
import { connectToolbar, offerBoots, offerServices, showToolbar } from "./toolbar.ts";

const REFRESH_MS = 3000;

/** A refresh is followed by a rest this many times as long, so that a page left open cannot keep a weak box busy. */
const REST_FACTOR = 10;

const timeline = new Timeline();
const lines = new LineList();
const questions = {
  services: new Question("services"),
  history: new Question("history"),
  delivery: new Question("delivery"),
};

const firstHistory = loadHistory();
let isDamageChecked = false;

/** All services are counted, whichever is chosen, so that another can be chosen next. */
function loadServices(filters: Filters, isQuiet = false): Promise<boolean> {
  let counted = 0;
  return questions.services.ask(
    { ...filters, service: undefined },
    {
      progress(share) {
        counted = share;
      },
      value(services) {
        if (isQuiet && counted < 1) return;
        showServices(services, counted);
        offerServices(services);
      },
      error: () => showServices([], 1),
    },
  );
}

function loadHistory(thorough = false): Promise<boolean> {
  return questions.history.ask(
    { thorough },
    {
      progress: (share) => thorough && showDamageCheck(share),
      value({ boots, marks }) {
        offerBoots(boots);
        timeline.showMarks(marks);
        showEvents(marks);
      },
      error: (message) => showProblem("events", message),
    },
  );
}

/** It reads the whole spool, so it waits until the rest of the page is filled in. */
async function checkForDamage(): Promise<void> {
  await firstHistory;
  if (isDamageChecked) return;
  isDamageChecked = true;
  await loadHistory(true);
}

function loadDelivery(): Promise<boolean> {
  return questions.delivery.ask({}, { value: showDelivery, error: (message) => showProblem("delivery", message) });
}

/** The quickest comes first, and each waits for the one before, so that a weak box shows the timeline soon. */
async function count(filters: Filters): Promise<void> {
  questions.services.cancel();
  byId("services").ariaBusy = "true";
  if ((await timeline.show(filters)) && (await loadServices(filters))) await checkForDamage();
  // The search was stopped or refused, and no newer one has taken its place.
  else if (!isCounting() && byId("services").ariaBusy === "true") showServices([], 0);
}

const isCounting = (): boolean => timeline.isLoading || questions.services.isPending;

async function refreshForever(): Promise<void> {
  const startedAt = performance.now();
  if (!document.hidden) await loadDelivery();
  if (!document.hidden && currentView().live && !isCounting() && !questions.history.isPending)
    await Promise.all([timeline.show(currentFilters(), true), loadServices(currentFilters(), true), loadHistory()]);
  setTimeout(refreshForever, Math.max(REFRESH_MS, REST_FACTOR * (performance.now() - startedAt)));
}

function stopOrClose(): void {
  lines.stop();
  timeline.stop();
  questions.services.cancel();
  lines.closeAll();
}

/** On a narrow screen it takes the place of the lines. */
function showSidebar(isShown: boolean): void {
  byId("show-sidebar").ariaPressed = String(document.body.classList.toggle("with-sidebar", isShown));
}

const press = (id: string) => (): void => byId(id).click();

connectTheme(() => timeline.repaint());
connectToolbar();
connectShortcuts([
  [["/"], "Search", () => byId<HTMLInputElement>("search").select()],
  [["j", "ArrowDown"], "Next line; Enter opens it", () => lines.step(1)],
  [["k", "ArrowUp"], "Previous line", () => lines.step(-1)],
  [["n"], "Show the line's neighbours", () => lines.showNeighbours()],
  [["Escape"], "Stop searching, and close the lines", stopOrClose],
  [["["], "Earlier", () => timeline.shift(-0.5, -0.5)],
  [["]"], "Later", () => timeline.shift(0.5, 0.5)],
  [["+", "="], "Zoom in", () => timeline.shift(0.25, -0.25)],
  [["-"], "Zoom out", () => timeline.shift(-0.5, 0.5)],
  [["x"], "Clear the filters", press("clear")],
  [["f"], "Follow new lines", press("live")],
  [["e"], "Export as JSON Lines", press("export")],
  [["t"], "Light or dark", press("theme")],
]);
byId("zoom-out").addEventListener("click", () => timeline.shift(-0.5, 0.5));
byId("show-sidebar").addEventListener("click", () => showSidebar(byId("show-sidebar").ariaPressed !== "true"));

onView((view) => {
  const filters = currentFilters();
  byId("notice").replaceChildren();
  showToolbar(view);
  void lines.show(filters, Boolean(view.live), view.line);
  showSidebar(false);
  void count(filters);
});
void loadDelivery();
setTimeout(refreshForever, REFRESH_MS);
