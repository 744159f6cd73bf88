import assert from 'node:assert/strict';
import { once } from 'node:events';
import { statSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { describe, test } from 'node:test';
import { kill } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';
import { sleeper } from '../support/workers.ts';

/** Sends one line to the control socket. The messages that come back are collected as they arrive. */
async function send(t, project, line) {
  const socket = connect(join((await project.status()).state_dir, 'private/control.sock'));
  t.after(() => socket.destroy());
  const messages = [];
  createInterface(socket).on('line', (answer) => messages.push(JSON.parse(answer)));
  socket.write(`${typeof line === 'string' ? line : JSON.stringify({ protocol: 1, ...line })}\n`);
  return { messages, closed: once(socket, 'close') };
}

describe('the control socket', { concurrency: 3 }, () => {
  test('a request of the wrong shape is refused, and changes nothing', async (t) => {
    const project = createProject(t, { workers: { a: sleeper() } });
    await project.start();
    const before = await project.pids();
    for (const [line, cause] of [
      [{ command: 'stop', request: { names: 'a', force: false } }, /names is missing or of the wrong type/],
      [{ command: 'stop', request: { names: [] } }, /force is missing/],
      [
        { command: 'apply', request: { env: { SECRET: ['hunter22'] }, umask: 0, programDir: '/' } },
        /^(?!.*hunter22).*env\.SECRET/,
      ],
      [{ command: 'supervise', request: { boot: { version: '9.9.9', value: {} } } }, /another version/],
      [{ command: 'constructor', request: {} }, /another version/],
      ['null', /not valid/],
      ['{', /JSON/],
    ]) {
      const { messages, closed } = await send(t, project, line);
      await closed;
      assert.match(messages[0].error, cause);
    }
    assert.deepEqual(await project.pids(), before);
  });

  test('a subscriber hears of a change, and neither it nor state.json of a health check that passes again', async (t) => {
    const project = createProject(t, {
      workers: { a: sleeper({ health: { command: 'echo >> checks', every: '50ms' } }) },
    });
    await project.start();
    const { state_dir, workers } = await project.status();
    const checks = async (count) => {
      const enough = project.lines('checks').length + count;
      await until(() => project.lines('checks').length >= enough);
    };
    await checks(15);
    const { messages } = await send(t, project, { command: 'subscribe', request: {} });
    const savedAt = () => statSync(join(state_dir, 'private/state.json')).ctimeMs;
    const before = savedAt();
    await checks(10);
    assert.deepEqual([messages, savedAt()], [[{ changed: true }], before]);
    kill(workers[0].pid);
    await until(() => messages.length > 1);
  });
});
