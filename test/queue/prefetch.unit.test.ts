import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { Prefetch } from '../../src/queue/consumer/prefetch.ts';

const SEEDED = { seed: 23, numRuns: 500, endOnFailure: true };
const concurrencies = fc.integer({ min: 1, max: 200 });
const between = (min, max) => fc.double({ min, max, noNaN: true });

function settled(concurrency, handlerMs, roundTripMs) {
  const prefetch = new Prefetch(concurrency);
  prefetch.requested(roundTripMs);
  for (let run = 0; run < 300; run++) prefetch.handled(handlerMs);
  return prefetch;
}

test('nearby, a consumer claims ahead only for a handler that has shown itself fast', () => {
  const ahead = (concurrency, handlerMs) => settled(concurrency, handlerMs, 0.2).ahead(() => concurrency);
  assert.deepEqual([ahead(1, 0.001), ahead(1, 0.9), ahead(1, 20), ahead(1, 50), ahead(100, 1000)], [256, 4, 1, 0, 0]);
  assert.equal(settled(1, 1, 0.9).staleMs, 100);
});

test('nothing is claimed ahead before a handler has finished, nor after a stall until another has', () => {
  const holds = fc.property(concurrencies, between(0.001, 5000), between(0, 500), (concurrency, handlerMs, tripMs) => {
    const fresh = new Prefetch(concurrency);
    fresh.requested(tripMs);
    const stalled = settled(concurrency, handlerMs, tripMs);
    stalled.stalled(stalled.staleMs);
    for (const prefetch of [fresh, stalled]) assert.equal(prefetch.ahead(() => concurrency) + prefetch.reserve, 0);
  });
  fc.assert(holds, SEEDED);
});

test('what is claimed ahead lasts for two round trips, and starts before it is stale', () => {
  const holds = fc.property(
    concurrencies,
    between(0.001, 5000),
    between(5, 500),
    between(0, 1),
    (concurrency, handlerMs, tripMs, progress) => {
      const prefetch = settled(concurrency, handlerMs, tripMs);
      // All of its messages started together.
      const ahead = prefetch.ahead((ageMs) => (progress * handlerMs > ageMs ? concurrency : 0));
      const leftMs = (1 - progress) * handlerMs;
      const needed = Math.min(2000, Math.floor((2 * tripMs * concurrency) / handlerMs));
      assert.ok(ahead <= 2256 && (ahead >= needed || leftMs > 2 * tripMs));
      const lastStartsInMs = leftMs + Math.floor((ahead - 1) / concurrency) * handlerMs;
      assert.ok(ahead === 0 || lastStartsInMs - tripMs < prefetch.staleMs);
    },
  );
  fc.assert(holds, SEEDED);
});

test('after the first give-back, at most two messages go back for each that is handled', () => {
  const holds = fc.property(fc.array(fc.integer({ min: 1, max: 3000 })), between(0, 500), (runs, tripMs) => {
    const prefetch = settled(1, 0.001, tripMs);
    let allowed = 300;
    for (const run of runs) {
      prefetch.gaveBack();
      for (let count = 0; count < run; count++) prefetch.handled(0.001);
      allowed += 2 * run - prefetch.ahead(() => 1);
      assert.ok(allowed >= 0);
    }
  });
  fc.assert(holds, SEEDED);
});

test('slow requests do not make Redis distant, until the connection is new', () => {
  const prefetch = settled(1, 50, 0.2);
  for (let run = 0; run < 100; run++) prefetch.requested(80);
  assert.equal(prefetch.reserve, 0);
  prefetch.disconnected();
  prefetch.requested(80);
  assert.equal(prefetch.reserve, 3);
});
