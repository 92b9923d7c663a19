import { X64 } from "../support/release.ts";
import { testEndToEnd } from "../support/released-suite.ts";

testEndToEnd(X64, {
  "otlp-delivery.test.ts": ["delivers all three signals over"],
  "plugins.test.ts": ["the syslog plugin reads every dialect"],
});
