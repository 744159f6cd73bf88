import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { NEEDS_ROOT } from '../support/accounts.ts';
import { createProject, fixture } from '../support/project.ts';
import { until } from '../support/until.ts';

// The fixture was left by a real supervisor of /srv/app, and must never be edited: users have state like it.
test('state of format 1 opens whole: the config, variables, counters, wishes and history', NEEDS_ROOT, async (t) => {
  const project = createProject(t, 'broken: [');
  cpSync(fixture('state-format-1'), join(project.base, 'state/private'), { recursive: true });
  // The saved environment lacks the variable by which a test finds its processes, so they get a pid namespace that ends with it.
  const keep = 'mount --bind "$1" /srv && echo ready && exec sleep 1000';
  const host = project.spawn([], {
    wrap: ['unshare', '--pid', '--kill-child', '--mount-proc', 'sh', '-c', keep, '-', project.base],
  });
  await until(() => host.stdout);
  const wrap = ['nsenter', `--mount=/proc/${host.pid}/ns/mnt`, `--pid=/proc/${host.pid}/ns/pid_for_children`];
  const options = { wrap, env: { TSUP_ERVISOR_STATE_DIR: '/srv/state' } };
  const config = ['-c', '/srv/app/supervisor.yaml'];

  assert.match((await project.ok(['watchdog', ...config], options)).stderr, /last good config/);
  const { workers, jobs, totals } = await until(async () => {
    const status = await project.json(['status', ...config], options);
    return status.workers.filter(({ state }) => state === 'running').length === 2 && status;
  });
  assert.deepEqual(
    workers.map(({ name, state, restarts }) => `${name} ${state} ${restarts}`),
    ['orders running 1', 'orders running 2', 'paused stopped 0'],
  );
  assert.equal(workers[0].memory_limit_bytes, 2 ** 27);
  assert.match(
    String(execFileSync(wrap[0], [...wrap.slice(1), 'cat', `/proc/${workers[0].pid}/environ`])),
    /SHOP=berlin/,
  );
  assert.deepEqual([jobs[0].last_run.code, totals.report.failed, totals.orders.restarts.replaced], [3, 1, 1]);
  assert.deepEqual((await project.json(['why', 'report', ...config], options)).exits[0].output, ['no paper']);
});
