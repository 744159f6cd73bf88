import assert from 'node:assert/strict';
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { describe, test } from 'node:test';
import { webhookBody } from '../../src/core/webhook.ts';
import { freePort } from '../support/ports.ts';
import { kill, readProc } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';
import { holder, sleeper } from '../support/workers.ts';

const RECORD = { command: 'cat >> events' };
const eventsOf = (project) => project.lines('events').map((line) => JSON.parse(line));

/** `status` may be a function that gives it, with headers, for each request. */
async function startWebhook(t, status, port = 0) {
  const bodies = [];
  const server = createServer(async (request, response) => {
    bodies.push(JSON.parse(Buffer.concat(await request.toArray())));
    if (status) response.writeHead(...(typeof status === 'function' ? status() : [status])).end();
  }).listen(port, '127.0.0.1');
  await once(server, 'listening');
  t.after(() => server.close().closeAllConnections());
  return { bodies, url: `http://alerts:hunter22@127.0.0.1:${server.address().port}/secret-path` };
}

describe('on_event', { concurrency: 4 }, () => {
  test('a crash loop gives one alert and one recovery, with output only as data and no secret', async (t) => {
    const webhook = await startWebhook(t, 200);
    const command = `test -e broken || exec sleep 1000; echo '$(touch pwned) "'; echo "$DB_PASSWORD at mysql://app:hunter22@db"; exit 1`;
    const worker = { command, instances: 2, backoff: { max: '100ms' }, env: { DB_PASSWORD: 'correct-horse' } };
    const project = createProject(
      t,
      { on_event: [RECORD, { url: webhook.url }], workers: { a: worker } },
      { broken: '' },
    );
    await project.expect(1, ['start', '-d']);
    await until(async () => (await project.worker('a')).failures > 6);
    rmSync(project.path('broken'));
    await until(() => webhook.bodies.length >= 2 && eventsOf(project).length >= 2);
    assert.deepEqual(
      webhook.bodies.map(({ event }) => event),
      ['crash_loop', 'recovered'],
    );
    assert.deepEqual(eventsOf(project), webhook.bodies);
    assert.match(webhook.bodies[0].text, /a\.\d has failed 3 times in a row: exit 1/);
    assert.deepEqual(webhook.bodies[0].exit.output, ['$(touch pwned) "', '*** at mysql://app:***@db']);
    assert.ok(!project.exists('pwned'));
  });

  test('a slow or failing hook is timed out and logged, and delays nothing', async (t) => {
    const [silent, refusing] = [await startWebhook(t), await startWebhook(t, 403)];
    const on_event = [
      { command: 'sleep 1001', timeout: '3s' },
      { url: silent.url, timeout: '3s' },
      { url: refusing.url },
      { command: 'echo no mail here; exit 4' },
    ];
    const project = createProject(t, {
      on_event,
      workers: { dead: { command: 'false', restart: 'never' }, a: sleeper() },
    });
    await project.expect(1, ['start', '-d']);
    kill((await project.worker('a')).pid);
    const log = await until(async () =>
      (await project.log('tsup-ervisor')).match(/hook \d failed/g)?.length === 4 ? project.log('tsup-ervisor') : null,
    );
    for (const cause of ['timed out after 3s', 'no answer in time', 'HTTP status 403', 'exit 4: no mail here'])
      assert.ok(log.includes(cause), log);
    assert.ok(log.lastIndexOf('a.0 started') < log.indexOf('timed out'));
    assert.doesNotMatch(log, /hunter22|secret-path/);
    assert.ok(!project.processes().some((pid) => readProc(pid, 'cmdline').startsWith('sleep\x001001')));
  });

  test('each other kind of event is sent, and only to hooks that want it', async (t) => {
    const config = {
      on_event: [RECORD, { command: 'cat >> chosen', events: ['killed'] }],
      workers: {
        fat: holder({ memory_kill: '10MB' }),
        sick: sleeper({ health: { command: 'false', every: '100ms' } }),
        deaf: holder({ stop_timeout: '100ms' }),
      },
      jobs: {
        bad: { command: 'false', schedule: '* * * * * *' },
        slow: { command: 'sleep 1000', schedule: '* * * * * *' },
      },
    };
    const project = createProject(t, config);
    await project.cli(['start', '-d']);
    await project.expect(1, ['stop', 'deaf']);
    await until(async () => (await project.job('slow')).skipped >= 3 && eventsOf(project).length >= 5);
    await project.killSupervisor();
    await project.ok(['watchdog']);
    project.configure('');
    await project.expect(2, ['reload']);
    const expected = [
      'job_failed',
      'job_skipped',
      'killed',
      'memory_limit',
      'reload_failed',
      'supervisor_recovered',
      'unhealthy',
    ];
    const sent = () =>
      eventsOf(project)
        // On a slow machine, a run of "bad" may outlast its slot.
        .filter(({ event, name }) => name !== 'bad' || event !== 'job_skipped')
        .map(({ event }) => event)
        .filter((event) => event !== 'crash_loop' && event !== 'recovered')
        .sort();
    await until(() => sent().length >= expected.length);
    assert.deepEqual(sent(), expected);
    assert.equal(JSON.parse(project.read('chosen')).name, 'deaf');
  });

  test('an alert outlasts an outage, a 503 and a 429, and a later one does not overtake it', async (t) => {
    const port = await freePort();
    const project = createProject(t, {
      on_event: { url: `http://127.0.0.1:${port}/` },
      jobs: { a: { command: 'test -e fixed', schedule: '@yearly' } },
    });
    await project.start();
    await project.expect(1, ['run', 'a']);
    await until(async () => /ECONNREFUSED.*trying again/.test(await project.log('tsup-ervisor')));
    const [answers, times] = [[[503], [429, { 'retry-after': '6' }]], []];
    const webhook = await startWebhook(t, () => answers[times.push(performance.now()) - 1] ?? [200], port);
    project.write('fixed', '');
    await project.ok(['run', 'a']);
    await until(() => webhook.bodies.length === 4, 60_000);
    assert.deepEqual(
      webhook.bodies.map(({ event }) => event),
      ['job_failed', 'job_failed', 'job_failed', 'recovered'],
    );
    assert.ok(times[2] - times[1] >= 5900);
  });

  test('an alert that waits for its retry outlasts an upgrade and a kill, and comes once', async (t) => {
    const port = await freePort();
    const project = createProject(t, {
      log_dir: 'logs',
      on_event: [{ url: `http://127.0.0.1:${port}/` }],
      jobs: { j: { command: 'false' } },
    });
    await project.start();
    await project.expect(1, ['run', 'j']);
    await project.ok(['restart', '--supervisor']);
    const { pid } = await project.status();
    kill(pid);
    await until(() => project.lines('logs/tsup-ervisor.log').some((line) => line.includes('last supervisor had died')));
    const { bodies } = await startWebhook(t, 200, port);
    await until(() => bodies.length === 2);
    await project.ok(['stop']);
    await project.start();
    await project.ok(['stop']);
    assert.deepEqual(
      bodies.map(({ event }) => event),
      ['job_failed', 'supervisor_recovered'],
    );
  });

  test('an alert that waits for its retry does not hold up the exit', async (t) => {
    const webhook = await startWebhook(t, () => [429, { 'retry-after': '600' }]);
    const dead = { command: 'false', restart: 'never' };
    const project = createProject(t, {
      log_dir: 'logs',
      on_event: { url: webhook.url },
      workers: { dead, too: dead, a: sleeper() },
    });
    await project.expect(1, ['start', '-d']);
    await until(() => project.read('logs/tsup-ervisor.log').includes('trying again in 10m'));
    await project.ok(['stop']);
    await until(() => project.processes().length === 0);
    assert.equal(project.read('logs/tsup-ervisor.log').match(/not delivered before the supervisor exited/g).length, 2);
    assert.equal(webhook.bodies.length, 1);
  });

  test("a worker's words reach a chat as text, and a command as they are", async (t) => {
    const webhook = await startWebhook(t, 200);
    const words = '<!channel> & <https://x.example|y> @everyone [z](https://x.example) me@shop.example';
    const health = { command: `echo '${words}'; exit 1`, every: '100ms', failures: 1 };
    const project = createProject(t, { on_event: [RECORD, { url: webhook.url }], workers: { a: sleeper({ health }) } });
    await project.cli(['start', '-d']);
    const [{ text, mrkdwn, exit }, event] = await until(
      () => webhook.bodies[0] && eventsOf(project)[0] && [webhook.bodies[0], eventsOf(project)[0]],
    );
    const safe =
      '&lt;!channel&gt; &amp; &lt;https://x.example|y&gt; @\u200beveryone [z]\u200b(https://x.example) me@shop.example';
    assert.ok(text.includes(safe), text);
    assert.equal(mrkdwn, false);
    assert.ok(exit.detail.includes(words) && event.text.includes(words));
  });

  test('Discord and Teams each get a message of their own format', async (t) => {
    const [discord, teams] = [await startWebhook(t, 204), await startWebhook(t, 202)];
    const health = { command: "echo '@everyone [z](https://x.example) a_b'; exit 1", every: '100ms', failures: 1 };
    const on_event = [
      { url: discord.url, format: 'discord' },
      { url: teams.url, format: 'teams' },
    ];
    const project = createProject(t, { on_event, workers: { a: sleeper({ health }) } });
    await project.cli(['start', '-d']);
    await until(() => discord.bodies[0] && teams.bodies[0]);

    const { content, ...rest } = discord.bodies[0];
    assert.ok(content.includes(String.raw`@everyone \[z\](https://x.example) a\_b`), content);
    assert.deepEqual(rest, { allowed_mentions: { parse: [] } });
    const { type, attachments } = teams.bodies[0];
    const [{ contentType, content: card }] = attachments;
    assert.deepEqual(
      [type, contentType, card.type],
      ['message', 'application/vnd.microsoft.card.adaptive', 'AdaptiveCard'],
    );
    assert.ok(card.body[0].inlines[0].text.includes('@everyone [z](https://x.example) a_b'));

    project.configure({ on_event: { ...RECORD, format: 'teams' }, workers: { a: sleeper() } });
    assert.match((await project.expect(2, ['check'])).stderr, /only a "url" has a format/);
  });

  test("a long alert is cut to Discord's 2,000 characters, and not inside one", () => {
    assert.deepEqual(webhookBody({ text: '🙂'.repeat(1500) }, 'discord').content, `${'🙂'.repeat(999)}…`);
  });
});
