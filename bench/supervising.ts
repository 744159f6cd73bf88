import { setTimeout as sleep } from 'node:timers/promises';
import { isAlive, kill } from '../test/support/processes.ts';
import { compare } from './compare.ts';
import { ownProcesses, startUp, writeSleeper } from './contenders.ts';
import { medianOf, type Row } from './rows.ts';
import type { Site } from './site.ts';

/** Past every contender's wait for a fresh process. */
const SETTLE_MS = 2500;

export async function startRows(): Promise<Row[]> {
  const rows: Row[] = [];
  for (const [count, rounds] of [
    [10, 7],
    [100, 5],
    [1000, 3],
  ] as const) {
    const measure = `Cold start until ${count.toLocaleString('en')} workers run`;
    rows.push(
      ...(await compare(rounds, 'ms', async (site, contender) => ({
        [measure]: (await startUp(site, contender, { count, program: writeSleeper(site) })).startMs,
      }))),
    );
  }
  return rows;
}

export function commandRows(): Promise<Row[]> {
  return compare(3, 'ms', async (site, contender) => {
    const { status, noOp, stop } = await startUp(site, contender, { count: 100, program: writeSleeper(site) });
    await sleep(SETTLE_MS);
    const results = {
      'kill -9 of a worker until its successor runs': await timeRespawns(site, 15),
      '`status`, 100 workers': await medianOf(9, () => site.time(status)),
      '`watchdog` no-op (`pm2 ping`, `supervisorctl pid`)': noOp && (await medianOf(9, () => site.time(noOp))),
    };
    await sleep(SETTLE_MS);
    const workers = site.reports.map(Number);
    const [top] = ownProcesses(site, contender);
    const stoppedAt = performance.now();
    if (stop) void site.run(stop);
    else kill(top, contender.stopSignal);
    for (const pid of workers) while (isAlive(pid)) await sleep(1);
    return { ...results, 'Stop 100 workers': performance.now() - stoppedAt };
  });
}

/** Each kill is of another worker, as all contenders slow a repeated crash down. */
export function timeRespawns(site: Site, kills: number): Promise<number> {
  const victims = site.reports.slice(0, kills).map(Number);
  return medianOf(kills, async () => {
    await sleep(100);
    const [count, killedAt] = [site.reports.length, performance.now()];
    kill(victims.pop());
    await site.untilReports(count + 1);
    return performance.now() - killedAt;
  });
}
