// The counts in `status` may be corrected downwards. The metrics add `takenBack` to them, and so must never fall.
import assert from "node:assert/strict";
import { test } from "node:test";
import { countersOf } from "../../src/daemon/status.ts";
import { emptyCounts } from "../../src/ledger/delivery-counts.ts";
import { rewoundState } from "../../src/readers/stand-ins.ts";
import { FakeFiles } from "../support/fake-files.ts";
import { openStore } from "../support/store.ts";

const countersIn = ({ tally, takenBack }) => countersOf({ ...tally, lostBy: tally.lost, takenBack });

test("neither a refund nor a reverted change lowers a sink's counters", async () => {
  const [sink, standIn] = (await openStore(new FakeFiles(), { readers: ["sink", "before"] })).positions;
  const counts = { delivered: 5, skipped: 4, quarantined: 1, lost: { evicted: 3 } };
  standIn.account.add({ ...emptyCounts(), delivered: 2 });
  sink.account.add(counts);
  sink.account.refund(4);
  assert.deepEqual(sink.state.account.tally, { ...counts, skipped: 3, lost: { evicted: 0 } });
  assert.deepEqual(countersIn(sink.state.account), counts);
  const { account } = rewoundState(sink, standIn);
  assert.deepEqual([account.tally.delivered, countersIn(account)], [2, counts]);
});
