import assert from 'node:assert/strict';
import { once } from 'node:events';
import { statSync } from 'node:fs';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { startWeb } from '../support/browser.ts';
import { createProject } from '../support/project.ts';
import { startRedis } from '../support/redis.ts';
import { releasedCli } from '../support/released.ts';
import { until } from '../support/until.ts';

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
    [404, web, '/api/actions', { body: { action: 'stop', name: 'all' } }],
    [404, web, '/api/actions', { body: { action: 'pause', name: 'a' } }],
    [404, web, '/api/actions', { body: { action: 'restart', name: 'a.1' } }],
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

test('a secret stays hidden through its rotation and a rollback', async (t) => {
  const config = (MY_TOKEN, rest = 'sleep 1000') => ({
    workers: { a: { command: `echo tok $MY_TOKEN; ${rest}`, env: { MY_TOKEN }, min_uptime: '300ms' } },
  });
  const project = createProject(t, config('first-value'));
  const linesOf = async (web) => JSON.parse((await ask(web, '/api/log?name=a')).text).lines.map(({ text }) => text);
  await project.start();
  const early = await startWeb(project);
  assert.deepEqual(await linesOf(early), ['tok ***']);
  project.configure(config('second-value'));
  await project.ok(['reload']);
  await until(async () => (await linesOf(early)).join() === 'tok ***,tok ***');
  project.configure(config('third-value', 'exit 4'));
  await project.expect(1, ['reload']);
  await until(async () => (await linesOf(early)).join() === 'tok ***,tok ***,tok ***,tok ***');
  assert.deepEqual((await linesOf(await startWeb(project))).slice(1), Array(3).fill('tok ***'));
});

test('an action reaches only the messages and the run that it names', async (t) => {
  const redis = await startRedis(t);
  const consumer = (prefix) => ({ command: 'cat >&2; exit 65', queue: { name: 'mail', prefix } });
  const job = { command: 'touch began; until test -e go; do sleep 0.05; done', schedule: '0 0 1 1 *' };
  const config = { redis: redis.url, workers: { a: consumer('a:'), b: consumer('b:') }, jobs: { job } };
  const project = createProject(t, config);
  const other = createProject(t, {
    redis: redis.url,
    workers: { c: { ...consumer(), queue: { name: 'other', prefix: 'a:' } } },
  });
  await Promise.all([project.start(), other.start()]);
  for (const prefix of ['a:', 'b:']) await project.ok(['queue', 'send', 'mail', `"${prefix}"`, '--prefix', prefix]);
  await other.ok(['queue', 'send', 'other', '1']);
  await until(async () => (await project.json(['queue', 'failed'])).length === 3);

  const web = await startWeb(project);
  const act = (body) => ask(web, '/api/actions', { body });
  const failed = async () => JSON.parse((await ask(web, '/api/failed')).text).rows.map(({ data }) => data);
  assert.deepEqual(await failed(), ['"a:"', '"b:"']);
  assert.equal((await act({ action: 'delete_all', name: 'other' })).status, 404);
  assert.equal((await act({ action: 'delete_all', name: 'mail' })).status, 400);
  assert.match((await act({ action: 'delete_all', name: 'mail', worker: 'b' })).text, /"1 failed message deleted/);
  assert.deepEqual(await failed(), ['"a:"']);
  assert.match((await act({ action: 'pause_queue', name: 'mail', worker: 'b' })).text, /"result":"done"/);
  await act({ action: 'delete_all', name: null });
  assert.deepEqual(
    (await project.json(['queue', 'failed'])).map(({ queue }) => queue),
    ['other'],
  );

  const run = project.ok(['run', 'job']);
  await until(() => project.exists('began'));
  assert.match((await act({ action: 'pause', name: 'job' })).text, /"result":"done"/);
  project.write('go', '');
  await run;
  assert.equal((await project.status()).jobs[0].state, 'paused');
});

test('the verdict names another supervisor that is failing', async (t) => {
  const { url } = await startRedis(t);
  const project = createProject(t, { redis: url, workers: { a: { command: 'sleep 1000' } } });
  project.configure({ redis: url, workers: { b: { command: 'false' } } }, 'blog/supervisor.yaml');
  await project.start();
  const web = await startWeb(project);
  const headline = async () => JSON.parse((await ask(web, '/api/summary')).text).headline;
  await until(async () => (await headline()) === 'Everything is fine');
  await project.expect(1, ['start', '-d'], { cwd: 'blog' });
  await until(async () => /^blog on .* is failing$/.test(await headline()));
  await project.ok(['stop'], { cwd: 'blog' });
  await until(async () => (await headline()) === 'Everything is fine');
});
