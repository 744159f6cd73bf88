import assert from 'node:assert/strict';
import { once } from 'node:events';
import { statSync } from 'node:fs';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { startWeb } from '../support/browser.ts';
import { createProject } from '../support/project.ts';
import { releasedCli } from '../support/released.ts';

async function ask({ port, token }, path, { body = undefined, ...headers } = {}) {
  const options = { port, host: '127.0.0.1', path, method: body ? 'POST' : 'GET' };
  const sent = request({ ...options, headers: { authorization: `Bearer ${token}`, ...headers } });
  const [response] = await once(sent.end(body && JSON.stringify(body)), 'response');
  return { status: response.statusCode, headers: response.headers, text: await text(response) };
}

test('the guards hold, in front of a supervisor of version 0.1', { timeout: 120_000 }, async (t) => {
  const project = createProject(t, { workers: { a: { command: 'sleep 1000', env: { PLAIN: 'a-plain-value' } } } });
  await project.start(releasedCli());
  await project.expect(3, ['web', '--link']);
  assert.match((await project.expect(2, ['web', '--listen', '70000'])).stderr, /no port or address/);
  const [web, reader] = [await startWeb(project), await startWeb(project, ['--read-only'])];
  const stop = { body: { action: 'stop', name: 'a' } };

  assert.ok(!(web.run.stdout + web.run.stderr).includes(web.token), 'a pipe gets no token');
  const { state_dir } = await project.status();
  assert.equal(statSync(`${state_dir}/private/web/${web.port}.json`).mode & 0o777, 0o600);
  assert.match((await project.expect(1, ['web', '--listen', String(web.port)])).stderr, /already running/);

  for (const [status, target, path, options] of [
    [401, { ...web, token: 'wrong' }, '/api/summary'],
    [401, { ...web, token: reader.token }, '/api/actions', stop],
    [403, reader, '/api/actions', stop],
    [403, web, '/', { host: 'other.test' }],
    [403, web, '/api/actions', { ...stop, origin: 'http://127.0.0.1:1' }],
    [405, web, '/api/actions'],
    [404, web, '/../cli.cjs'],
    [404, web, '/api/constructor'],
    [404, web, '/api/log?name=../setup'],
    [404, web, '/api/summary?project=..'],
    [400, web, '/api/workers?page=0'],
    [400, web, '/api/log?name=a&search=('],
    [200, web, '/api/summary', { host: 'localhost:1', origin: 'http://localhost:1' }],
  ])
    assert.equal((await ask(target, path, options)).status, status, path);

  const shown = (await ask(reader, '/api/worker?name=a')).text;
  assert.deepEqual([JSON.parse(shown).running, JSON.parse(shown).details.variables.includes('PLAIN')], [1, true]);
  assert.doesNotMatch(shown, /a-plain-value/);

  const files = await Promise.all(['/', '/main.js', '/style.css'].map((path) => ask(web, path)));
  assert.match(files[0].headers['content-security-policy'], /^default-src 'none'; script-src 'self';/);
  assert.ok(gzipSync(files.map((file) => file.text).join('')).length < 150_000);

  assert.match((await ask(web, '/api/actions', stop)).text, /"result":"done"/);
  await project.ok(['web', '--new-token']);
  assert.equal((await ask(web, '/api/summary')).status, 401);
});
