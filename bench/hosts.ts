import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { Redis } from 'ioredis';
import { HOST_REPORT_MS } from '../src/core/hosts.ts';
import { openLink } from '../src/entries/queue-link.ts';
import { startRedis } from '../test/support/redis.ts';
import { medianOf, OURS, type Row } from './rows.ts';

const HOSTS = 1000;
const ROUNDS = 4;
const BIN = join(import.meta.dirname, '../bin/tsup-ervisor.cjs');

/** Each simulated host has its own connection, and reports through a supervisor's own code at its pace. */
export async function hostRows(): Promise<Row[]> {
  const cleanups: (() => Promise<void>)[] = [];
  const { url } = await startRedis({ after: (cleanup: () => Promise<void>) => cleanups.push(cleanup) });
  const redis = new Redis(url);
  const links = Array.from({ length: HOSTS }, () => openLink(url));
  const round = (): Promise<unknown> =>
    Promise.all([
      sleep(HOST_REPORT_MS),
      ...links.map(async ({ hosts }, index) => {
        await sleep((index / HOSTS) * HOST_REPORT_MS);
        const about = { project: 'shop', releases: ['/srv/shop/releases/20270102030405'], version: '0.2.0' };
        const report = { host: `web-${index}.example.com`, ...about, failing: [], failing_count: 0 };
        await hosts.publish(String(index).padStart(16, '0'), 'up', report);
      }),
    ]);
  const sample = async (): Promise<{ cpuMs: number; traffic: number; memory: number; atMs: number }> => {
    const info = await redis.info();
    const field = (name: string): number => Number(new RegExp(`^${name}:(\\S+)`, 'm').exec(info)?.[1]);
    return {
      cpuMs: 1000 * (field('used_cpu_sys') + field('used_cpu_user')),
      traffic: field('total_net_input_bytes') + field('total_net_output_bytes'),
      memory: field('used_memory'),
      atMs: performance.now(),
    };
  };
  try {
    const empty = await sample();
    await round();
    const before = await sample();
    for (let count = 0; count < ROUNDS; count++) await round();
    const after = await sample();
    const seconds = (after.atMs - before.atMs) / 1000;
    const listMs = await medianOf(3, async () => {
      const startMs = performance.now();
      await promisify(execFile)(process.execPath, [BIN, 'hosts', '--redis', url]);
      return performance.now() - startMs;
    });
    const figures: [string, string, number][] = [
      ["Redis's CPU", 'ms/s', (after.cpuMs - before.cpuMs) / seconds],
      ['traffic', 'KB/s', (after.traffic - before.traffic) / 1024 / seconds],
      ['the reports in Redis', 'KB', Number(await redis.memory('USAGE', '{redis-queue}-hosts', 'SAMPLES', 0)) / 1024],
      ["Redis's memory with their connections", 'MB', (after.memory - empty.memory) / 2 ** 20],
      ['`hosts`', 'ms', listMs],
    ];
    return figures.map(([what, unit, value]) => ({
      measure: `1,000 hosts, ${what}`,
      unit,
      better: 'lower',
      results: { [OURS]: value },
    }));
  } finally {
    for (const link of links) link.close();
    redis.disconnect();
    for (const cleanup of cleanups) await cleanup();
  }
}
