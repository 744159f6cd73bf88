import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { StopOrder } from '../../src/core/stop-order.ts';

const PATIENCE_MS = 150_000;

/** Each process is `{ parent, kind, catches, writers }`, and its pid is its place, from 1. */
function stopOf(processes, signal = 'SIGTERM') {
  const members = new Map(
    processes.map((process, index) => [index + 1, { pid: index + 1, parent: index, ...process }]),
  );
  const order = new StopOrder(signal, 0, PATIENCE_MS);
  const facts = {
    kindOf: ({ kind = null }) => kind,
    catchesSignal: ({ catches = false }) => catches,
    hasHadSignal: ({ signalled = false }) => signalled,
    wasPassedSignal: ({ passed = false }) => passed,
    commandOf: ({ command = '' }) => command,
    writersTo: ({ writers }) => writers?.flatMap((pid) => members.get(pid) ?? []) ?? null,
  };
  const signalAt = (now) =>
    order.due(members, facts, now).due.map((member) => Object.assign(member, { signalled: true }).pid);
  return { members, signalAt };
}

test('whatever the wrappers and pipes, a tree whose processes end at the signal is cleared', () => {
  const process = fc.record({
    parent: fc.nat(),
    kind: fc.constantFrom(null, 'relay', 'plain shell', 'shell'),
    catches: fc.boolean(),
    writers: fc.option(fc.array(fc.integer({ min: 1, max: 8 }), { maxLength: 3 })),
  });
  const isCleared = (processes) => {
    const { members, signalAt } = stopOf(processes.map((one, index) => ({ ...one, parent: one.parent % (index + 1) })));
    for (let now = 0; now < 4 * PATIENCE_MS; now += 1000) for (const pid of signalAt(now)) members.delete(pid);
    return members.size === 0;
  };
  fc.assert(fc.property(fc.array(process, { maxLength: 8 }), isCleared), { seed: 3, numRuns: 2000 });
});

test('SIGINT passes through wrappers, but not to a helper that the worker started through one', () => {
  const { signalAt } = stopOf([{ kind: 'relay' }, { kind: 'plain shell' }, {}, { kind: 'plain shell' }, {}], 'SIGINT');
  assert.deepEqual([signalAt(0), signalAt(PATIENCE_MS)], [[2, 3], []]);
});

test('under a shell that outlasts the signal, only a process that catches it gets it, and late', () => {
  const { signalAt } = stopOf([{ kind: 'shell' }, { parent: 1, catches: true }, { parent: 1 }]);
  assert.deepEqual([signalAt(0), signalAt(PATIENCE_MS - 1), signalAt(PATIENCE_MS)], [[1], [], [2]]);
});

test('a reader waits for its writer however long, and then has time to drain', () => {
  const { members, signalAt } = stopOf([{}, { parent: 0, writers: [1] }]);
  assert.deepEqual([signalAt(0), signalAt(1e6)], [[1], []]);
  members.delete(1);
  assert.deepEqual([signalAt(2e6), signalAt(2e6 + 59_999), signalAt(2e6 + 60_000)], [[], [], [2]]);
});
