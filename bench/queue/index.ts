import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { Redis } from 'ioredis';
import { CONSUMER_VARIABLE, LEAN_CONSUMER_FLAG, QUEUE_DEFAULTS } from '../../src/core/queue-spec.ts';
import { BIN } from '../../test/support/project.ts';
import { startRedis } from '../../test/support/redis.ts';
import { until } from '../../test/support/until.ts';
import { median, medianOf, OURS, type Row } from '../rows.ts';
import { idleCommandRate } from './load.ts';
import { envelope, fillRedis, type Mode, PEERS, pages } from './peers.ts';

interface Bench {
  readonly url: string;
  readonly port: number;
  readonly redis: Redis;
}

interface Figures {
  readonly perSecond: number;
  readonly callsPerSecond: Record<string, number>;
  readonly busyShare: number;
  readonly bytes: number;
  readonly peakMb: number;
  readonly delaysMs: number[];
}

const RUNS = 3;
const MESSAGES = 100_000;
/** Enough for a second or so at its speed. */
const BULLMQ_MESSAGES = 8000;
const WORK_MS = 3000;
const here = (path: string): string => join(import.meta.dirname, path);
const node = (...args: string[]): Promise<{ stdout: string }> =>
  promisify(execFile)(process.execPath, args, { maxBuffer: 2 ** 28, cwd: here('../..') });

/** By the name that `QUEUE_ROWS=distant,idle` selects them with. */
const ROWS: Readonly<Record<string, (bench: Bench) => Promise<Row[]>>> = {
  distant: async (bench) => [await distantRow(bench, 50, { concurrency: 10, handlerMs: [0, 50] })],
  busy: async (bench) => [await busyRow(bench, 1), await busyRow(bench, 10), await busyRow(bench, 100)],
  empty: async (bench) => [
    await speedRow(bench, 'Queue, empty handler, concurrency 1', { concurrency: 1 }),
    await speedRow(bench, 'Queue, empty handler, concurrency 100', { concurrency: 100 }),
  ],
  serial: async (bench) => [await speedRow(bench, 'Queue, serial (BullMQ: global concurrency 1)', { serial: true })],
  delayed: async (bench) => [await speedRow(bench, 'Queue, a backlog of due delayed messages', { delayed: true })],
  memory: async (bench) => [await memoryRow(bench, 4 * MESSAGES)],
  php: async (bench) => [await phpRow(bench)],
  latency: async (bench) => [await latencyRow(bench)],
  send: async (bench) => [
    await sendRow(bench, 'Queue, `send` one at a time', 'send', 1),
    await sendRow(bench, 'Queue, `sendMany` of 1,000 (BullMQ: `addBulk`)', 'sendMany', 1000),
  ],
  idle: idleRows,
  large: async (bench) => [await largeMessageRow(bench)],
  commands: commandRows,
};

export async function queueRows(): Promise<Row[]> {
  const cleanups: (() => Promise<void>)[] = [];
  const { url, port } = await startRedis({ after: (cleanup: () => Promise<void>) => cleanups.push(cleanup) });
  const bench = { url, port, redis: new Redis(url) };
  try {
    const rows: Row[] = [];
    for (const name of process.env.QUEUE_ROWS?.split(',') ?? Object.keys(ROWS)) {
      const measure = ROWS[name];
      if (!measure) throw new Error(`the queue rows are ${Object.keys(ROWS).join(', ')}`);
      rows.push(...(await measure(bench)));
    }
    return rows;
  } finally {
    bench.redis.disconnect();
    for (const cleanup of cleanups) await cleanup();
  }
}

/** Each peer's figure, from an empty Redis. */
async function compare({ redis }: Bench, figure: (peer: string) => Promise<number>): Promise<Row['results']> {
  const results: Row['results'] = {};
  for (const peer of Object.keys(PEERS)) {
    await redis.flushall();
    results[peer] = await figure(peer);
  }
  return results;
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
  const results = await compare(bench, (peer) => {
    const count = peer === OURS ? MESSAGES : BULLMQ_MESSAGES;
    return medianOf(RUNS, async () => (await drain(bench, peer, count, mode)).perSecond);
  });
  return { measure, unit: 'messages/s', better: 'higher', results };
}

async function distantRow(bench: Bench, roundTripMs: number, mode: Mode): Promise<Row> {
  const args = ['--import', 'tsx', here('relay.ts'), String(bench.port), String(roundTripMs)];
  const relay = spawn(process.execPath, args, { stdio: ['ignore', 'pipe', 'inherit'] });
  try {
    const url = `redis://127.0.0.1:${Number(await once(relay.stdout, 'data'))}`;
    const results = await compare(bench, async (peer) => {
      await trial(bench, peer, 'fill', 5000, mode);
      return (await trial({ ...bench, url }, peer, 'work', WORK_MS, mode)).perSecond;
    });
    const handlers = `handlers of ${mode.handlerMs?.join('–')} ms, concurrency ${mode.concurrency}`;
    const measure = `Queue, ${roundTripMs} ms to Redis and back, ${handlers}`;
    return { measure, unit: 'messages/s', better: 'higher', results };
  } finally {
    relay.kill();
  }
}

async function busyRow(bench: Bench, concurrency: number): Promise<Row> {
  const results = await compare(bench, async (peer) => {
    await trial(bench, peer, 'fill', 200 * concurrency, {});
    return 100 * (await trial(bench, peer, 'work', WORK_MS, { concurrency, handlerMs: [1, 50] })).busyShare;
  });
  const measure = `Queue, handlers of 1–50 ms, concurrency ${concurrency}`;
  return { measure, unit: '% of what they allow', better: 'higher', results };
}

async function sendRow(bench: Bench, measure: string, step: string, count: number): Promise<Row> {
  await bench.redis.flushall();
  const { callsPerSecond } = await trial(bench, OURS, step, count, {});
  const results = Object.fromEntries(Object.entries(callsPerSecond).map(([peer, calls]) => [peer, calls * count]));
  return { measure, unit: 'messages/s', better: 'higher', results };
}

async function idleRows(bench: Bench): Promise<Row[]> {
  const results = await compare(bench, async (peer) => (await trial(bench, peer, 'idle', 20, {})).perSecond);
  const supervised = { ...results, [OURS]: await supervisedIdleRate(bench, 20) };
  const row = { unit: 'Redis commands/s', better: 'lower' } as const;
  return [
    { ...row, measure: 'Queue, 20 idle consumers', results },
    { ...row, measure: 'Queue, 20 idle consumers and their supervisor', results: supervised },
  ];
}

async function supervisedIdleRate({ redis, url }: Bench, instances: number): Promise<number> {
  await redis.flushall();
  const dir = mkdtempSync(join(tmpdir(), 'bench-queue-'));
  const config = { redis: url, workers: { q: { script: 'handler.mjs', queue: 'q', instances } } };
  writeFileSync(join(dir, 'supervisor.yaml'), JSON.stringify(config));
  writeFileSync(join(dir, 'handler.mjs'), 'export default () => {};');
  const place = ['-c', dir, '--state-dir', join(dir, 'state')];
  try {
    await node(BIN, 'start', '-d', ...place);
    await until(async () => (await redis.zcard('{redis-queue}-leases')) === instances);
    return await idleCommandRate(redis);
  } finally {
    await node(BIN, 'stop', ...place);
    rmSync(dir, { recursive: true });
  }
}

async function largeMessageRow(bench: Bench): Promise<Row> {
  const results = await compare(bench, async (peer) => (await trial(bench, peer, 'largeMessage', 50, {})).bytes / 1000);
  return {
    measure: 'Queue, one message of 200 KB to 50 idle consumers',
    unit: 'KB from Redis',
    better: 'lower',
    results,
  };
}

async function memoryRow(bench: Bench, count: number): Promise<Row> {
  const peakMb = await medianOf(RUNS, async () => (await drain(bench, OURS, count, { delayed: true })).peakMb);
  const measure = `Queue, peak memory while draining ${count.toLocaleString('en')} due messages`;
  return { measure, unit: 'MB', better: 'lower', results: { [OURS]: peakMb } };
}

async function latencyRow(bench: Bench): Promise<Row> {
  const results = await compare(bench, async (peer) => median((await trial(bench, peer, 'latency', 500, {})).delaysMs));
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
      await node(BIN, 'queue', ...command.split(' '), '--redis', url);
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
