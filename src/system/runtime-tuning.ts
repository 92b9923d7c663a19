import { setFlagsFromString } from "node:v8";

// Holds V8's young generation at its first size, where it would otherwise grow to 32 MB under load.
setFlagsFromString("--semi-space-growth-factor=1");
// So small a heap is collected sooner than the helper threads can be woken.
setFlagsFromString("--no-parallel-scavenge");
