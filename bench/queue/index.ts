import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { Redis } from 'ioredis';
import { CONSUMER_VARIABLE, LEAN_CONSUMER_FLAG, QUEUE_DEFAULTS } from '../../src/core/queue-spec.ts';
import { startRedis } from '../../test/support/redis.ts';
import { median, medianOf, OURS, type Row } from '../rows.ts';
import { envelope, fillRedis, type Mode, PEERS, pages } from './peers.ts';

interface Bench {
  readonly url: string;
  readonly port: number;
  readonly redis: Redis;
}

interface Figures {
  readonly perSecond: number;
  readonly peakMb: number;
  readonly delaysMs: number[];
}

const RUNS = 3;
const MESSAGES = 100_000;
/** Enough for a second or so at its speed. */
const BULLMQ_MESSAGES = 15_000;
const here = (path: string): string => join(import.meta.dirname, path);
const node = (...args: string[]): Promise<{ stdout: string }> =>
  promisify(execFile)(process.execPath, args, { maxBuffer: 2 ** 28, cwd: here('../..') });

export async function queueRows(): Promise<Row[]> {
  const cleanups: (() => Promise<void>)[] = [];
  const { url, port } = await startRedis({ after: (cleanup: () => Promise<void>) => cleanups.push(cleanup) });
  const bench = { url, port, redis: new Redis(url) };
  try {
    return [
      await speedRow(bench, 'Queue, empty handler, concurrency 1', { concurrency: 1 }),
      await speedRow(bench, 'Queue, empty handler, concurrency 100', { concurrency: 100 }),
      await speedRow(bench, 'Queue, serial (BullMQ: global concurrency 1)', { serial: true }),
      await speedRow(bench, 'Queue, a backlog of due delayed messages', { delayed: true }),
      await memoryRow(bench, MESSAGES),
      await memoryRow(bench, 4 * MESSAGES),
      await latencyRow(bench),
      await phpRow(bench),
      ...(await commandRows(bench)),
    ];
  } finally {
    bench.redis.disconnect();
    for (const cleanup of cleanups) await cleanup();
  }
}

async function trial({ url }: Bench, peer: string, step: string, count: number, mode: Mode): Promise<Figures> {
  const { stdout } = await node(
    '--import',
    'tsx',
    here('trial.ts'),
    peer,
    url,
    step,
    String(count),
    JSON.stringify(mode),
  );
  return JSON.parse(stdout);
}

async function drain(bench: Bench, peer: string, count: number, mode: Mode): Promise<Figures> {
  await bench.redis.flushall();
  await trial(bench, peer, 'fill', count, mode);
  return trial(bench, peer, 'drain', count, mode);
}

async function speedRow(bench: Bench, measure: string, mode: Mode): Promise<Row> {
  const results: Row['results'] = {};
  for (const peer of Object.keys(PEERS)) {
    const count = peer === OURS ? MESSAGES : BULLMQ_MESSAGES;
    results[peer] = await medianOf(RUNS, async () => (await drain(bench, peer, count, mode)).perSecond);
  }
  return { measure, unit: 'messages/s', better: 'higher', results };
}

async function memoryRow(bench: Bench, count: number): Promise<Row> {
  const peakMb = await medianOf(RUNS, async () => (await drain(bench, OURS, count, { delayed: true })).peakMb);
  const measure = `Queue, peak memory while draining ${count.toLocaleString('en')} due messages`;
  return { measure, unit: 'MB', better: 'lower', results: { [OURS]: peakMb } };
}

async function latencyRow(bench: Bench): Promise<Row> {
  const results: Row['results'] = {};
  for (const peer of Object.keys(PEERS)) {
    await bench.redis.flushall();
    results[peer] = median((await trial(bench, peer, 'latency', 200, {})).delaysMs);
  }
  return { measure: 'Queue, from send to handler when idle', unit: 'ms', better: 'lower', results };
}

async function phpRow(bench: Bench): Promise<Row> {
  const queue = { ...QUEUE_DEFAULTS, names: ['q'], list: null, handler: 'lines' };
  const env = {
    ...process.env,
    [CONSUMER_VARIABLE]: JSON.stringify({ redisUrl: bench.url, queue, stopSignal: 'SIGTERM' }),
  };
  const rateOf = async (file: string, ...args: string[]): Promise<number> => {
    const waiting = (): Promise<number> => bench.redis.llen('{redis-queue}-waitingq');
    await bench.redis.flushall();
    await fillRedis(bench.redis, MESSAGES);
    const child = spawn(file, args, { env, stdio: 'inherit' });
    const exited = once(child, 'exit');
    const untilUnder = async (count: number, pollMs: number): Promise<void> => {
      while ((await waiting()) >= count) {
        if (child.exitCode !== null) throw new Error(`${file} exited early`);
        await sleep(pollMs);
      }
    };
    await untilUnder(MESSAGES, 1);
    const startMs = performance.now();
    await untilUnder(1, 10);
    const elapsedMs = performance.now() - startMs;
    child.kill();
    await exited;
    return (MESSAGES / elapsedMs) * 1000;
  };
  const results = {
    [OURS]: await medianOf(RUNS, () =>
      rateOf(process.execPath, LEAN_CONSUMER_FLAG, here('../../dist/consumer.cjs'), 'php', here('lines.php')),
    ),
    'PHP BRPOP loop': await medianOf(RUNS, () => rateOf('php', here('brpop.php'), String(bench.port))),
  };
  return { measure: 'Queue, PHP lines handler', unit: 'messages/s', better: 'higher', results };
}

async function commandRows({ redis, url }: Bench): Promise<Row[]> {
  const commands = [
    'send q 1',
    'stats',
    'peek q',
    'cancel 500000',
    'failed',
    'failed --json',
    'retry 99999',
    'retry --all',
    'purge q',
  ];
  const timesMs = commands.map((): number[] => []);
  for (let run = 0; run < RUNS; run++) {
    await redis.flushall();
    await fillRedis(redis, 10 * MESSAGES);
    for (const ids of pages(MESSAGES)) {
      await redis.lpush('{redis-queue}-failed', ...ids.map((id) => envelope(id, { attempts: 6, error: 'declined' })));
    }
    for (const [index, command] of commands.entries()) {
      const startMs = performance.now();
      await node(here('../../bin/tsup-ervisor.cjs'), 'queue', ...command.split(' '), '--redis', url);
      timesMs[index]?.push(performance.now() - startMs);
    }
  }
  return commands.map((command, index) => ({
    measure: `\`queue ${command}\` with 1,000,000 waiting and 100,000 failed`,
    unit: 'ms',
    better: 'lower',
    results: { [OURS]: median(timesMs[index] ?? []) },
  }));
}
