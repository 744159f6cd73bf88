import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { launchBrowser, startWeb } from '../test/support/browser.ts';
import { createProject } from '../test/support/project.ts';
import { startRedis } from '../test/support/redis.ts';
import { until } from '../test/support/until.ts';
import { cpuMs, privateMb } from './idle.ts';
import { median, OURS, type Row } from './rows.ts';

const WINDOW_MS = 6000;

/** The dashboard of one project with 1,000 workers, a log that floods and 100,000 failed messages. */
export async function webRows(): Promise<Row[]> {
  const cleanups: (() => Promise<void>)[] = [];
  try {
    return await measure({ after: (cleanup) => cleanups.unshift(cleanup) });
  } finally {
    for (const cleanup of cleanups) await cleanup();
  }
}

async function measure(scope: { after(cleanup: () => Promise<void>): void }): Promise<Row[]> {
  const rows: Row[] = [];
  const add = (measure: string, unit: string, value: number): number =>
    rows.push({ measure, unit, better: 'lower', results: { [OURS]: value } });
  const { url } = await startRedis(scope);
  await addFailedMessages(url);
  const sleepers = Array.from({ length: 1000 }, (_, index) => [`w${index}`, { command: 'sleep 9999' }]);
  const flood = { command: 'while :; do seq -f "%080g" 10000; sleep 0.1; done', autostart: false };
  const workers = { flood, orders: { command: 'true', queue: 'orders' }, ...Object.fromEntries(sleepers) };
  const project = createProject(scope, { redis: url, workers });
  await project.start();
  const supervisor = (await project.status()).pid;
  const { link, run } = await startWeb(project);
  const browser = await launchBrowser();
  scope.after(() => browser.close());
  const page = await browser.newPage();
  const devTools = await page.context().newCDPSession(page);

  const [paints, verdicts]: [number[], number[]] = [[], []];
  await page.addInitScript(`new MutationObserver(() => {
    if (document.querySelector('.verdict')) window.verdictAt ??= performance.now();
  }).observe(document, { childList: true, subtree: true })`);
  while (paints.length < 5) {
    await page.goto('about:blank');
    await page.goto(link);
    await page.locator('tbody tr').first().waitFor();
    const painted = 'performance.getEntriesByName("first-contentful-paint")[0]';
    await until(() => page.evaluate(`Boolean(${painted})`));
    paints.push(await page.evaluate(`${painted}.startTime`));
    verdicts.push(await page.evaluate('window.verdictAt'));
  }
  add('First paint', 'ms', median(paints));
  add('Until the verdict is there', 'ms', median(verdicts));
  const sizes =
    'performance.getEntries().filter((one) => !one.name.includes("/api/")).map((one) => one.encodedBodySize ?? 0)';
  add('The page, compressed', 'KB', (await page.evaluate<number[]>(sizes)).reduce((sum, one) => sum + one) / 1000);

  await page.evaluate(`new PerformanceObserver((list) => {
    for (const { duration } of list.getEntries()) window.longest = Math.max(window.longest, duration);
  }).observe({ type: 'longtask' })`);
  const watch = async (title: string, hash: string, windows: number): Promise<void> => {
    await page.evaluate(`window.longest = 0; location.hash = '${hash}'`);
    await sleep(1500);
    const [before, ownBefore] = [cpuMs([supervisor]), cpuMs([run.pid])];
    for (let count = 1; count <= windows; count += 1) {
      await sleep(WINDOW_MS);
      if (count > 1 && count < windows) continue;
      await devTools.send('HeapProfiler.collectGarbage');
      const when = `${title}, after ${(count * WINDOW_MS) / 1000} s`;
      add(`${when}: the page's heap`, 'MB', (await devTools.send('Runtime.getHeapUsage')).usedSize / 2 ** 20);
      add(`${when}: private memory of \`web\``, 'MB', privateMb([run.pid]));
    }
    const share = (ms: number): number => (ms / (windows * WINDOW_MS)) * 100;
    add(`${title}: CPU of \`web\``, '%', share(cpuMs([run.pid]) - ownBefore));
    add(`${title}: CPU of the supervisor`, '%', share(cpuMs([supervisor]) - before));
    add(`${title}: the page's longest task, or 0 below 50`, 'ms', await page.evaluate<number>('window.longest'));
  };
  await watch('1,000 workers', '#/', 1);
  await watch('100,000 failed', '#/queues/orders', 1);
  await project.ok(['start', 'flood']);
  await watch('A flooding log', '#/workers/flood', 6);
  await project.ok(['stop', 'flood']);

  await page.goto('about:blank');
  await sleep(5000);
  const before = cpuMs([supervisor]);
  await sleep(15_000);
  add('No page open: CPU of the supervisor', '%', (cpuMs([supervisor]) - before) / 150);
  return rows;
}

async function addFailedMessages(url: string): Promise<void> {
  const redis = new Redis(url);
  const failed = (id: number): string =>
    JSON.stringify({ id, queue: 'orders', data: { order: id }, error: 'declined' });
  for (let from = 0; from < 100_000; from += 10_000)
    await redis.lpush('{redis-queue}-failed', ...Array.from({ length: 10_000 }, (_, index) => failed(from + index)));
  redis.disconnect();
}
