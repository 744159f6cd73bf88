import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { library, sandbox } from '../queue/support.ts';
import { until } from '../support/until.ts';

function startLoop(t, step, options = '{}') {
  const box = sandbox(t);
  const program = `
    import { runLoop } from 'tsup-ervisor';
    import { setTimeout as sleep } from 'node:timers/promises';
    let steps = 0;
    const kept = [];
    await runLoop(async (stopping) => { ${step} }, ${options});
    console.log('returned');`;
  return box.start([process.execPath, box.write('loop.mjs', program)]);
}

async function assertReturned(loop, pattern) {
  assert.equal(await loop.exited, 0);
  await until(() => loop.output.includes('returned'));
  assert.match(loop.output, pattern);
}

describe('runLoop', { concurrency: 3 }, () => {
  for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP']) {
    it(`finishes its step on ${signal}`, async (t) => {
      const loop = startLoop(
        t,
        `console.log('begun'); while (!stopping.aborted) await sleep(5); console.log('ended');`,
      );
      await until(() => loop.output);
      loop.signal(signal);
      await assertReturned(loop, /^begun\nended\nreturned\n$/);
    });
  }

  it('goes on after an error, and hears a signal though its step never waits', async (t) => {
    const loop = startLoop(t, `if (++steps < 3) throw new Error('flaky'); if (steps === 9) console.log('ninth');`);
    await until(() => loop.output.includes('ninth'));
    loop.signal('SIGTERM');
    await assertReturned(loop, /Error: flaky[\s\S]*Error: flaky/);
  });

  it('gives up after five errors in a row, but only in a worker without onError', async (t) => {
    const step = `if (++steps < 8) throw new Error('no table ' + steps); process.kill(process.pid, 'SIGTERM'); await sleep(50);`;
    const inWorker = (options) => `(process.env.WORKER_INSTANCE = '0', ${options})`;
    const worker = startLoop(t, step, inWorker('{}'));
    assert.equal(await worker.exited, 1);
    await until(() => worker.output.includes('no table 5'));
    assert.doesNotMatch(worker.output, /no table 6/);
    for (const options of ['{}', inWorker('{ onError: console.error }')])
      await assertReturned(startLoop(t, step, options), /no table 7/);
  });

  it('returns over its memory limit', async (t) => {
    const loop = startLoop(t, 'kept.push(Buffer.alloc(2 ** 22, 1));', `{ memoryLimit: '100MB' }`);
    await assertReturned(loop, /over the limit of 100MB/);
  });

  it('refuses a limit without a unit', async () => {
    await assert.rejects(library.runLoop(String, { memoryLimit: 128 }), /memoryLimit must be a size with a unit/);
  });
});
