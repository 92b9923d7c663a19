import { setFlagsFromString } from "node:v8";

// Holds V8's young generation at its first size, where it would otherwise grow to 32 MB under load.
setFlagsFromString("--semi-space-growth-factor=1");
