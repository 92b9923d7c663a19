import assert from "node:assert/strict";
import { test } from "node:test";
import { Budget } from "../../src/delivery/budget.ts";
import { Traffic } from "../../src/system/traffic.ts";

const DAY = 86_400_000;

function meter() {
  const state = { nowMs: Date.UTC(2025, 2, 4), spending: {} };
  state.withQuota = (daily) => {
    const traffic = new Traffic();
    const clock = { wallMs: () => state.nowMs };
    const parts = { traffic, clock, spending: state.spending, changed() {}, async save() {} };
    const budget = new Budget({ ...parts, limits: { daily } });
    const send = async (bytes) => {
      const { settle } = await budget.pay(bytes);
      traffic.add(bytes);
      settle();
    };
    return { budget, send };
  };
  return state;
}

test("an overshoot comes off the next days, whether or not the daemon ran in them", async () => {
  const state = meter();
  const { budget, send } = state.withQuota(10_000);
  await send(45_000);
  state.nowMs += DAY;
  assert.equal(budget.usage.daily.spent, 35_000);
  state.nowMs += 3 * DAY;
  assert.equal(budget.usage.daily.spent, 5000);
});

test("what was sent within a larger quota is no debt once the quota is lowered", async () => {
  const state = meter();
  const before = state.withQuota(1_000_000);
  await before.send(200_000);
  before.budget.close();
  const { budget } = state.withQuota(10_000);
  assert.match(budget.refusalOf(100), /is spent/);
  state.nowMs += DAY;
  assert.equal(budget.refusalOf(100), undefined);
});

test("a crash is charged for the request that was under way", async () => {
  const state = meter();
  await state.withQuota(100_000).budget.pay(60_000);
  assert.match(state.withQuota(100_000).budget.refusalOf(60_000), /is spent/);
});
