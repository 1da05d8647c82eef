type MaybeFaked = DateConstructor & {
  clock?: unknown;
  isMock?: boolean;
  now: { _isMockFunction?: boolean; isSinonProxy?: boolean };
};

/** The last `Date` and `Date.now` that were found to be real. */
let real: { date?: unknown; now?: unknown } = {};

/**
 * The time that a test has set, or `undefined`. Only the marks of test tools are believed: any other
 * `Date` may show a step of the wall clock, which must admit nothing extra.
 */
export function fakeTime(): number | undefined {
  const date = Date as MaybeFaked;
  if (date === real.date && date.now === real.now) return undefined;
  const isFake =
    date.clock !== undefined || // the fake timers of sinon, jest and vitest
    date.isMock === true || // node:test
    date.now._isMockFunction === true || // a spy of jest or vitest
    date.now.isSinonProxy === true ||
    date.name === "MockDate"; // vitest's setSystemTime alone
  if (isFake) return Number(date.now());
  real = { date, now: date.now };
  return undefined;
}
