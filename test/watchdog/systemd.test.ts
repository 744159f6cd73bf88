import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { createProject, ROOT } from '../support/project.ts';
import { sleeper } from '../support/workers.ts';

/** What systemd makes of a unit, in which it must find no fault. */
function verify(project, unit, flags) {
  const name = /^# Save as \S+\/(\S+\.service)/.exec(unit)[1];
  project.write(join(project.base, name), unit);
  const runtime = join(project.base, 'run');
  mkdirSync(runtime, { recursive: true, mode: 0o700 });
  const env = { ...project.env, XDG_RUNTIME_DIR: runtime };
  // Where systemd is only unpacked, so are the targets that every unit needs.
  const unpacked = join(
    ROOT,
    '.programs/root',
    flags.includes('--user') ? 'usr/lib/systemd/user' : 'lib/systemd/system',
  );
  if (existsSync(join(unpacked, 'basic.target'))) env.SYSTEMD_UNIT_PATH = `${unpacked}:`;
  const analyze = (more) =>
    spawnSync('systemd-analyze', ['verify', ...flags, `./${name}`], {
      cwd: project.base,
      env: { ...env, ...more },
      encoding: 'utf8',
    });
  const { status, stdout, stderr } = analyze({});
  assert.deepEqual([status, stdout + stderr], [0, '']);
  return analyze({ SYSTEMD_LOG_LEVEL: 'debug' }).stdout;
}

describe('watchdog --systemd', { concurrency: 2 }, () => {
  for (const flags of [['--system'], ['--user']]) {
    test(`${flags} passes systemd-analyze verify, and paths stay text`, async (t) => {
      const workers = { db: sleeper({ stop_timeout: '1m' }), app: sleeper({ depends_on: 'db' }) };
      const project = createProject(t, { workers }, {}, { folder: `my 100%h \${HOME} "o'k" \\n é;` });
      const env = { TZ: 'a b%n"$c' };
      const { stdout, stderr } = await project.ok(['watchdog', '--systemd', ...flags], { env });
      assert.equal(stderr, '');
      const read = verify(project, stdout, flags);
      assert.equal(/\tWants: network-online\.target/.test(read), flags.includes('--system'));
      // Its dump quotes as a shell does, and `$$` becomes `$` only at the start.
      const [, command] = /ExecStart:\n\s*Command Line: (.*)/.exec(read);
      const last = spawnSync('sh', ['-c', `for word in ${command}; do :; done; printf %s "$word"`], {
        encoding: 'utf8',
      });
      assert.equal(last.stdout, project.path('supervisor.yaml').replace('$', '$$$$'));
      for (const line of [`Environment: TZ=${env.TZ}`, 'TimeoutStopSec: 6min 30s', 'KillMode: process'])
        assert.ok(read.includes(`\t${line}\n`), line);
      assert.equal(/^User=/m.test(stdout), flags[0] === '--system');
    });
  }

  test("has the last start's PATH, umask and state directory, and names the secrets that it leaves out", async (t) => {
    const project = createProject(t, { workers: { a: sleeper({ stop_timeout: 'never', env: { KEY: '${STRIPE}' } }) } });
    const state = { TSUP_ERVISOR_STATE_DIR: project.path('state') };
    const env = { ...state, STRIPE: 'hunter2', PATH: '/opt/php:/usr/bin:/bin' };
    await project.start({ env, wrap: ['sh', '-c', 'umask 027; exec "$@"', '-'] });
    const { stdout, stderr } = await project.ok(['watchdog', '--systemd'], { env: state });
    for (const line of [`Environment=PATH=${env.PATH}`, 'UMask=0027', 'TimeoutStopSec=infinity'])
      assert.ok(stdout.includes(`\n${line}\n`), line);
    assert.match(stdout, /^ExecReload=.* reload -c \S+ --state-dir \S+\/app\/state$/m);
    assert.doesNotMatch(stdout + stderr, /hunter2/);
    assert.match(stderr, /uses STRIPE, which the unit does not set/);
  });

  test('refuses a missing config, and flags that do not go together', async (t) => {
    const project = createProject(t, { workers: { a: sleeper() } });
    for (const flags of ['--systemd -c none.yaml', '--user', '--systemd --user --system', '--systemd --install'])
      assert.equal((await project.expect(2, ['watchdog', ...flags.split(' ')])).stdout, '');
  });
});
