import { ARM64 } from "../support/release.ts";
import { PORTABILITY_TESTS, testEndToEnd } from "../support/released-suite.ts";

testEndToEnd(ARM64, PORTABILITY_TESTS);
