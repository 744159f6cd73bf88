import assert from 'node:assert/strict';
import { test } from 'node:test';
import { type DiskIncident, judgeDisk } from '../../src/core/disk.ts';

test('a disk that hovers around full is one incident, and the next is reported again', () => {
  let incident: DiskIncident = null;
  const alerts = [...'.xx...x.......x'].flatMap((second, at) => {
    const verdict = judgeDisk(
      incident,
      second === 'x' ? [{ path: `/log${at}`, text: `cannot write /log${at}: full` }] : [],
      at * 1000,
    );
    incident = verdict.incident;
    return verdict.alert ? `${at} ${verdict.alert.summary}` : [];
  });
  assert.deepEqual(alerts, [
    '1 cannot write /log1: full',
    '11 /log1 can be written again',
    '14 cannot write /log14: full',
  ]);
});
