import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { NEEDS_ROOT } from '../support/accounts.ts';
import { isAlive } from '../support/processes.ts';
import { createProject, ROOT } from '../support/project.ts';
import { until } from '../support/until.ts';
import { sleeper } from '../support/workers.ts';

/** Its child leaves the session and is orphaned, so only the mark tells whose it is. */
const ESCAPING = { workers: { a: sleeper({ command: '(setsid sleep 1000 & echo $! >> child); exec sleep 1000' }) } };

/** Options under which a supervisor in the foreground gets `change(name, declare)` for each libc function. */
function withLibc(project, change) {
  project.write(
    'libc.cjs',
    `const [fs, koffi] = [require('fs'), require('${ROOT}/node_modules/koffi')];
    const fail = (code) => (koffi.errno(require('os').constants.errno[code]), -1);
    const library = koffi.load(null);
    koffi.load = () => ({ func: (text) => (${change})(/(\\w+)\\(/.exec(text)[1], () => library.func(text)) });`,
  );
  return { env: { NODE_OPTIONS: `--require ${project.path('libc.cjs')}` } };
}

async function startInForeground(project, options) {
  const supervisor = project.spawn(['start'], options);
  await until(() => project.read('child') || supervisor.stderr);
  assert.equal(supervisor.stderr, '');
  return supervisor;
}

describe('other platforms', { concurrency: 3 }, () => {
  for (const [platform, change] of Object.entries({
    'musl, which has no symbols that end in 64': `(name, declare) => {
      if (name.endsWith('64')) throw new Error('Cannot find function ' + name);
      return declare();
    }`,
    'a 32-bit kernel, which takes a large limit for none': `(name, declare) => name.startsWith('prlimit') ? () => 0 : declare()`,
  })) {
    test(`a stop finds a child that has escaped, on ${platform}`, async (t) => {
      const project = createProject(t, ESCAPING);
      await startInForeground(project, withLibc(project, change));
      await project.ok(['stop']);
      assert.ok(!isAlive(Number(project.read('child'))));
    });
  }

  test('on NFS, which locks no read-only descriptor exclusively, a config still has one supervisor', async (t) => {
    const project = createProject(t, ESCAPING);
    const nfs = withLibc(
      project,
      `(name, declare) => name !== 'flock' ? declare() : (fd, operation) => {
        const isReadOnly = /flags:\\s+\\d*0\\n/.test(fs.readFileSync('/proc/self/fdinfo/' + fd, 'utf8'));
        return operation & 2 && isReadOnly && fs.fstatSync(fd).isFile() ? fail('EBADF') : declare()(fd, operation);
      }`,
    );
    const { pid } = await startInForeground(project, nfs);
    const { stdout } = await project.ok(['start', '--state-dir', 'elsewhere'], nfs);
    assert.equal(stdout, `already running (pid ${pid}, with another state directory)\n`);
  });

  for (const file of ['private', 'supervisor.yaml', 'supervisor.pid']) {
    test(`nothing starts if ${file} cannot be locked`, async (t) => {
      const project = createProject(t, ESCAPING);
      const lockless = withLibc(
        project,
        `(name, declare) => name !== 'flock' ? declare() : (fd, operation) =>
          fs.readlinkSync('/proc/self/fd/' + fd).endsWith('/${file}') ? fail('ENOLCK') : declare()(fd, operation)`,
      );
      const { stderr } = await project.expect(1, ['start'], lockless);
      assert.match(stderr, new RegExp(`cannot lock \\S+/${file} \\(ENOLCK\\)`));
      assert.ok(!project.exists('child'));
    });
  }

  test('under ProcSubset=pid, start says what to change', NEEDS_ROOT, async (t) => {
    const project = createProject(t, ESCAPING);
    const wrap = ['unshare', '--mount', 'sh', '-c', 'mount -t proc -o subset=pid none /proc && exec "$@"', '-'];
    for (const args of [['start'], ['start', '-d'], ['watchdog']])
      assert.match((await project.expect(1, args, { wrap })).stderr, /needs all of \/proc.*ProcSubset=all/);
    assert.ok(!project.exists('child'));
  });
});
