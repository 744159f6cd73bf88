import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { launchBrowser, startWeb } from '../support/browser.ts';
import { freePort } from '../support/ports.ts';
import { BIN, createProject } from '../support/project.ts';
import { startRedis } from '../support/redis.ts';
import { until } from '../support/until.ts';
import { SHORT_TRIAL, sleeper } from '../support/workers.ts';

const MARKUP = '<img src=x onerror=alert(1)>';
const OPTIONS = { timeout: 120_000 };

let browser = null;
before(async () => {
  browser = await launchBrowser();
});
after(() => browser.close());

async function open(t, link) {
  const page = await browser.newPage();
  const [errors, requests] = [[], []];
  page.on('pageerror', (error) => errors.push(error.message));
  page.on('console', (message) => /Content Security|Trusted/.test(message.text()) && errors.push(message.text()));
  page.on('request', (request) => requests.push(request));
  t.after(() => page.close());
  await page.goto(link);
  const see = (text) => page.getByText(text).first().waitFor();
  const go = (name) => page.getByRole('link', { name }).first().click();
  const press = (name, within = page) => within.getByRole('button', { name, exact: true }).click();
  /** Presses a button, and says yes. */
  async function act(name, verb = name) {
    await press(name);
    await press(verb, page.getByRole('dialog'));
  }
  return { page, errors, requests, see, go, press, act };
}

test('workers and jobs are shown with their causes, and actions tell their true results', OPTIONS, async (t) => {
  const mail = `echo "${MARKUP} $SMTP_PASSWORD"; echo second line; exit 3`;
  const config = {
    workers: { api: sleeper(), mail: { command: mail, restart: 'never', env: { SMTP_PASSWORD: 'hunter2hunter2' } } },
    jobs: {
      report: { command: 'echo >> runs; echo "run $(wc -l < runs)"; test $(wc -l < runs) = 1' },
      slow: { command: 'sleep 1000', schedule: '* * * * * *' },
    },
  };
  const project = createProject(t, config);
  await project.cli(['start', '-d']);
  const { link, token, port } = await startWeb(project);
  const { page, errors, requests, see, go, press, act } = await open(t, link);

  await see(/mail is crashing.*exit 3/);
  assert.equal(await page.locator('tbody a').first().textContent(), 'mail');
  assert.doesNotMatch(page.url(), /token/);
  await go('mail');
  await page.getByRole('log').getByText(`${MARKUP} ***`).waitFor();
  assert.equal(await page.locator('main img').count(), 0);
  await page.getByRole('searchbox').fill('SECOND');
  await until(async () => (await page.locator('samp').allTextContents()).join() === 'second line');
  await act('Start');
  await see('Start mail: failed');

  await go('Overview');
  await go('api');
  const { pid } = await project.worker('api');
  await press('Stop');
  await page.keyboard.press('Escape');
  await press('Scale');
  await page.keyboard.press('Control+a');
  await page.keyboard.type('2\n');
  await see('api has 2 instances');
  assert.equal((await project.worker('api')).pid, pid, 'the stop was called off');
  project.configure({ ...config, workers: { ...config.workers, api: { command: 'exit 9', ...SHORT_TRIAL } } });
  await project.expect(1, ['reload']);
  await page.reload();
  await see('It runs its previous definition');
  await see(/▲ rollback/);

  await go('Jobs');
  await go('slow');
  await page.getByRole('region', { name: 'Runs' }).getByText('skipped a run').first().waitFor();
  await act('Pause');
  await see('paused slow');
  await go('Jobs');
  await go('report');
  await act('Run now', 'Run');
  await see('Run report: done');
  await act('Run now', 'Run');
  await see('Run report: failed');
  await go(/^exit 0/);
  const output = page.getByRole('region', { name: 'Output of the run' }).locator('samp');
  await until(async () => (await output.allTextContents()).join() === 'run 1');

  await page.setViewportSize({ width: 360, height: 700 });
  await go('Overview');
  await see(/The deploy failed at api/);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  project.configure({ workers: { elsewhere: sleeper() } }, '../blog/supervisor.yaml');
  await project.start({ cwd: '../blog' });
  await go('Projects');
  await go('blog');
  await go('elsewhere');
  await act('Stop');
  await see('stopped elsewhere');

  assert.deepEqual(errors, []);
  assert.deepEqual(await page.context().cookies(), []);
  for (const request of requests) {
    assert.ok(request.url().startsWith(`http://127.0.0.1:${port}/`));
    assert.ok(!request.headers().authorization?.includes(token));
  }
});

test('as a worker it handles queues, and outlasts Redis, the supervisor and itself', OPTIONS, async (t) => {
  const [redis, port] = [await startRedis(t), await freePort()];
  const web = { command: [process.execPath, BIN, 'web', '--listen', String(port)], ready: { log: 'is at' } };
  const orders = { command: 'cat; test -e mended || { echo declined >&2; exit 65; }', queue: 'orders' };
  const project = createProject(t, { redis: redis.url, defaults: SHORT_TRIAL, workers: { web, orders } });
  await project.start();
  const { page, errors, see, go, act } = await open(t, `http://127.0.0.1:${port}/`);
  // A report is of an action that is over, and stays true.
  const untilNothingIsGreen = () =>
    until(async () => (await page.locator('.ok:not(.stale *, .reports *)').count()) === 0);
  await see('This page needs its link');
  const link = (await project.ok(['web', '--link'])).stdout.trim();
  assert.ok(!(await project.log('web')).includes(link.split('=')[1]));
  await page.goto(link);
  await see('Everything is fine');

  for (const note of ['first', MARKUP]) await project.ok(['queue', 'send', 'orders', JSON.stringify({ note })]);
  await go('Queues');
  await go('orders');
  const failed = page.getByRole('region', { name: 'Failed messages' }).locator('summary');
  await until(async () => (await failed.count()) === 2);
  await failed.first().click();
  await see(MARKUP);
  await act('Delete');
  await see('1 failed message deleted');
  await act('Pause');
  await see('orders is paused, on all hosts');
  project.write('mended', '');
  await act('Retry all', 'Retry');
  await see('1 failed message queued again');
  await act('Resume');
  await see('1 in all');

  await go('Hosts');
  await page.getByRole('cell', { name: 'running' }).waitFor();
  await redis.stop();
  await see(/Redis at .* is unreachable/);
  await untilNothingIsGreen();
  await redis.start();
  await go('Overview');
  await see('Everything is fine');

  await go('web');
  await act('Restart');
  await see(/goes on in the background/);
  await project.ok(['stop', 'web']);
  await see(/Out of date since/);
  await untilNothingIsGreen();
  await project.ok(['start', 'web']);
  await see('Everything is fine');

  await project.killSupervisor();
  await see(/The supervisor is not running, and has left/);
  await project.start();
  await see('Everything is fine');
  assert.deepEqual(errors, []);
});
