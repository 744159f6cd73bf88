import assert from 'node:assert/strict';
import { symlinkSync } from 'node:fs';
import { describe, test } from 'node:test';
import { get, SERVER_ENV, startLoad } from '../support/http.ts';
import { freePort } from '../support/ports.ts';
import { assertKeepsItsPromises, blockOf, createShop } from './support.ts';

/** The job is a slow request. Others keep coming from the first of them until the stop. */
async function assertServes(t, shop, port) {
  const answers = [];
  let stopLoad = null;
  t.after(() => stopLoad?.().catch(() => {}));
  const send = (id) => {
    stopLoad ??= startLoad(port, { keepAlive: true, connections: 1, path: '/health' });
    answers.push(get(port, `/orders/${id}`));
  };
  await assertKeepsItsPromises(shop, send, async () => {
    const { failed, report } = await stopLoad();
    assert.equal(failed, 0, report);
  });
  assert.deepEqual(await Promise.all(answers), ['charged', 'charged']);
}

describe('the recipes for servers', () => {
  test('Express', async (t) => {
    const port = await freePort();
    const shop = createShop(t, 'Express', 'express', { port, files: { 'server.mjs': blockOf('Express', 'js') } });
    symlinkSync(SERVER_ENV.NODE_PATH, shop.path('node_modules'));
    await assertServes(t, shop, port);
  });

  test('gunicorn with uvicorn', async (t) => {
    const port = await freePort();
    await assertServes(t, createShop(t, 'gunicorn with uvicorn', 'asgi', { port }), port);
  });
});
