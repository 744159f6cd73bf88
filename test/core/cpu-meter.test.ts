import assert from 'node:assert/strict';
import { test } from 'node:test';
import { CpuMeter } from '../../src/core/cpu-meter.ts';

/** Each sample is a list of `[pid, parent, ownMs, childrenMs]`, a second after the last. */
function totalsOf(...samples) {
  const meter = new CpuMeter();
  return samples.map((sample, index) => {
    const readings = sample.map(([pid, parent, ownMs, childrenMs]) => ({
      pid,
      startTime: 0,
      parent,
      ownMs,
      childrenMs,
    }));
    meter.add(readings, 0, (index + 1) * 1000);
    return meter.totalMs;
  });
}

const main = (childrenMs) => [10, 1, 5, childrenMs];

test('a child and a grandchild count once, however late they are waited for', () => {
  const family = [main(0), [11, 10, 100, 0], [12, 11, 200, 0]];
  assert.deepEqual(totalsOf(family, [main(0)], [main(350)]), [305, 305, 355]);
});

test('an orphan keeps its share, and hides no later child', () => {
  assert.deepEqual(totalsOf([main(0), [11, 1, 100, 0]], [main(0)], [main(50)]), [105, 105, 155]);
});
