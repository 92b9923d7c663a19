import { ARMV7 } from "../support/release.ts";
import { PORTABILITY_TESTS, testEndToEnd } from "../support/released-suite.ts";

testEndToEnd(ARMV7, PORTABILITY_TESTS);
