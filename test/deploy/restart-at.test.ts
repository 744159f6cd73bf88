import assert from 'node:assert/strict';
import { test } from 'node:test';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';

const QUICK = { ready: { after: '50ms' }, min_uptime: '0s' };

test('restart_at restarts gracefully by the clock, and runs an on-failure worker that has ended again', async (t) => {
  const project = createProject(t, {
    defaults: { ...QUICK, restart_at: '* * * * * *' },
    workers: {
      loop: { command: "trap 'echo finished >> ledger; exit' TERM; while :; do sleep 0.05; done" },
      once: { command: 'echo >> runs; sleep 0.1', restart: 'on-failure' },
      kept: { command: 'sleep 1000', restart_at: 'none' },
    },
  });
  await project.start();
  await until(() => project.lines('ledger').length >= 2 && project.lines('runs').length >= 2);
  const { restarts, next_restart } = await project.worker('kept');
  assert.deepEqual([restarts, next_restart], [0, null]);
});

test('check and status give the next restart, in its time zone', async (t) => {
  const a = { ...QUICK, command: 'sleep 1000', restart_at: ['0 4 1 1 *', '0 4 1 7 *'], timezone: 'Asia/Tokyo' };
  const project = createProject(t, { workers: { a } });
  const [next] = (await project.json(['check'])).workers.a.next_restarts;
  assert.match(next, /-(12-31|06-30)T19:00:00/);
  assert.match((await project.ok(['check'])).stdout, /a restarts next at/);
  await project.start();
  assert.equal((await project.worker('a')).next_restart, next);
  await project.ok(['stop', 'a']);
  assert.equal((await project.worker('a')).next_restart, null);

  project.configure({ workers: { a: { ...a, restart_at: '04:30' } } });
  assert.match((await project.expect(2, ['check'])).stderr, /restart_at: .*"30 4 \* \* \*"/);
});
