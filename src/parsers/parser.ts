import type { Setting } from "../event/civil-time.ts";
import type { Event } from "../event/event.ts";

/** Fills in the event from the text. If the text is not in its format it returns false, having changed nothing. */
export type Parser = (text: string, event: Event, setting: Setting) => boolean;
