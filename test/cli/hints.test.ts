import assert from 'node:assert/strict';
import { test } from 'node:test';
import { createProject } from '../support/project.ts';

test("another tool's commands, flags, files and keys are answered with ours", async (t) => {
  const project = createProject(t, { jobs: { j: { command: 'true' } } });
  for (const [line, hint] of [
    ['start w.php --name x', /"add NAME -- FILE"/],
    ['-c . restart j --update-env', /"apply"/],
    ['logs --nostream', /only with -f/],
    ['logs --err', /stderr_file/],
    ['ls', /Use "status"/],
    ['queue ls', /^(?!.*Use "status")/s],
    ['stop 0', /names, not numbers/],
    ['stop x', /^(?!.*Did you mean)/s],
    ['start -f Procfile', /import FILE/],
    ['start ecosystem.config.js', /import FILE/],
  ])
    assert.match((await project.expect(2, line.split(' '))).stderr, hint, line);
  project.configure({ workers: { a: { command: 'true', watch_delay: 1 } } });
  assert.match((await project.expect(2, ['check'])).stderr, /burst of saves/);
});

test('without a config, starting a foreign file points to import', async (t) => {
  const project = createProject(t, null, { Procfile: 'web: true' });
  assert.match((await project.expect(2, ['start', '-f', 'Procfile'])).stderr, /import/);
});
