import assert from 'node:assert/strict';
import { chownSync, readlinkSync, symlinkSync } from 'node:fs';
import { test } from 'node:test';
import { isAlive } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';

test('stdin: open outlasts an upgrade and a killed supervisor, which hold no end of it', async (t) => {
  const ready = { after: '100ms' };
  const project = createProject(t, {
    workers: { open: { command: 'cat', stdin: 'open', ready }, closed: { command: 'sleep 1000', ready } },
  });
  await project.start();
  const pids = await project.pids();
  const [stdin, other] = pids.map((pid) => readlinkSync(`/proc/${pid}/fd/0`));
  assert.deepEqual([stdin.slice(0, 5), other], ['pipe:', '/dev/null']);
  const holders = project.processes().filter((pid) => listFiles(pid).includes(stdin));
  assert.deepEqual(holders, [pids[0]]);

  await project.ok(['restart', '--supervisor']);
  await project.killSupervisor();
  await project.start();
  assert.deepEqual(await project.pids(), pids);
  await project.ok(['stop']);
  assert.ok(!isAlive(pids[0]));
});

function listFiles(pid) {
  return Array.from({ length: 100 }, (_, fd) => {
    try {
      return readlinkSync(`/proc/${pid}/fd/${fd}`);
    } catch {
      return null;
    }
  });
}

test('node_modules/.bin of the real release and the folders above is on the PATH, nearest first', async (t) => {
  const project = createProject(t, { jobs: { j: { command: 'near', cwd: 'current' } } });
  project.write('releases/1/node_modules/.bin/near', '#!/bin/sh\necho "$0"; exec far', 0o755);
  project.write('node_modules/.bin/near', '#!/bin/sh\nexit 1', 0o755);
  project.write('node_modules/.bin/far', '#!/bin/sh\necho far', 0o755);
  symlinkSync('releases/1', project.path('current'));
  await project.ok(['check']);
  assert.equal((await project.ok(['run', 'j'])).stdout, `${project.dir}/releases/1/node_modules/.bin/near\nfar\n`);
});

test("a stranger's node_modules above the project is not on the PATH", { skip: process.getuid() !== 0 }, async (t) => {
  const project = createProject(t, { jobs: { j: { command: 'echo real', cwd: 'sub' } } }, { 'sub/file': '' });
  project.write('node_modules/.bin/echo', '#!/bin/sh\necho planted', 0o755);
  assert.equal((await project.ok(['run', 'j'])).stdout, 'planted\n');
  chownSync(project.path('node_modules'), 65534, 65534);
  assert.equal((await project.ok(['run', 'j'])).stdout, 'real\n');
});

test('a TypeScript script keeps tsx under Node flags', async (t) => {
  const worker = (interpreter) => ({ script: 'w.ts', interpreter, restart: 'never', ready: 'exit' });
  const project = createProject(
    t,
    { workers: { named: worker('node --expose-gc'), bare: worker('--expose-gc') } },
    { 'w.ts': 'enum Kind { Ok }\nconsole.log(Kind[0], typeof gc);' },
  );
  await project.start();
  for (const name of ['named', 'bare']) await until(async () => /Ok function/.test(await project.log(name)));
});
