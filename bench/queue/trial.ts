// One step of one trial, in a fresh process: `trial.ts PEER URL STEP COUNT MODE`. Prints its figures as JSON.
import assert from 'node:assert';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { median } from '../rows.ts';
import { idleCommandRate, statistic } from './load.ts';
import { type Mode, ORDER, PEERS, type Peer } from './peers.ts';

const TURN = { count: 11, ms: 200 } as const;
/** Its multiples spread evenly over a range, and are the same for each peer. */
const GOLDEN_RATIO = 0.618_033_988_75;

/** The median calls a second of each. They take turns, since the core that the kernel gives Redis matters more than they differ. */
async function callRates(calls: readonly (readonly [string, () => Promise<unknown>])[]): Promise<object> {
  const rates = calls.map((): number[] => []);
  for (let turn = 0; turn < TURN.count; turn++) {
    for (const [index, [, call]] of calls.entries()) {
      const startMs = performance.now();
      let count = 0;
      for (; performance.now() < startMs + TURN.ms; count++) await call();
      rates[index]?.push((count / (performance.now() - startMs)) * 1000);
    }
  }
  return { callsPerSecond: Object.fromEntries(calls.map(([name], index) => [name, median(rates[index] ?? [])])) };
}

function eachPeer(call: (peer: Peer) => Promise<unknown>): [string, () => Promise<unknown>][] {
  return Object.entries(PEERS).map(([name, open]) => [name, call.bind(null, open(url))]);
}

const STEPS: Readonly<Record<string, (peer: Peer, count: number, mode: Mode) => Promise<unknown>>> = {
  fill: (peer, count, mode) => peer.fill(count, mode),

  drain: (peer, count, mode) =>
    new Promise((resolve) => {
      let handled = 0;
      let startMs = 0;
      const handler = async (): Promise<void> => {
        if (handled++ === 0) startMs = performance.now();
        if (handled < count) return;
        const perSecond = (count / (performance.now() - startMs)) * 1000;
        resolve({ perSecond, peakMb: process.resourceUsage().maxRSS / 1024 });
      };
      void peer.consume(handler, mode);
    }),

  /** For `forMs`, on a backlog. `busyShare` is the part of the time that its places had a handler running. */
  async work(peer, forMs, mode) {
    const { handlerMs: [leastMs, mostMs] = [0, 0], concurrency = 1 } = mode;
    const runs: { startMs: number; endMs: number }[] = [];
    await peer.consume(async () => {
      const run = { startMs: performance.now(), endMs: Number.POSITIVE_INFINITY };
      await sleep(Math.round(leastMs + ((runs.push(run) * GOLDEN_RATIO) % 1) * (mostMs - leastMs)));
      run.endMs = performance.now();
    }, mode);
    await sleep(forMs / 2);
    const fromMs = performance.now();
    await sleep(forMs);
    const untilMs = performance.now();
    let busyMs = 0;
    for (const { startMs, endMs } of runs) busyMs += Math.max(0, Math.min(endMs, untilMs) - Math.max(startMs, fromMs));
    return {
      perSecond: (runs.filter(({ startMs }) => startMs >= fromMs).length / (untilMs - fromMs)) * 1000,
      busyShare: busyMs / (untilMs - fromMs) / concurrency,
    };
  },

  send() {
    const redis = new Redis(url);
    const push = (): Promise<unknown> => redis.lpush('bare', JSON.stringify(ORDER));
    return callRates([...eachPeer((peer) => peer.send(ORDER)), ['Bare LPUSH', push]]);
  },

  sendMany(_peer, count) {
    const orders = Array.from({ length: count }, () => ORDER);
    return callRates(eachPeer((peer) => peer.sendMany(orders)));
  },

  /** Each consumer has connections of its own. */
  async idle(_peer, count) {
    await Promise.all(Array.from({ length: count }, () => newPeer().consume(async () => {}, {})));
    return { perSecond: await idleCommandRate(new Redis(url)) };
  },

  async largeMessage(peer, count) {
    await Promise.all(Array.from({ length: count }, () => newPeer().consume(async () => {}, {})));
    await peer.send(ORDER);
    await sleep(1000);
    const redis = new Redis(url);
    const before = await statistic(redis, 'total_net_output_bytes');
    await peer.send('x'.repeat(200_000));
    await sleep(300);
    return { bytes: (await statistic(redis, 'total_net_output_bytes')) - before };
  },

  async latency(peer, count, mode) {
    let arrived = (_atMs: number): void => {};
    await peer.consume(async () => arrived(performance.now()), mode);
    const delaysMs: number[] = [];
    while (delaysMs.length < count) {
      await sleep(5);
      const arrival = new Promise<number>((resolve) => {
        arrived = resolve;
      });
      const sentMs = performance.now();
      await peer.send(ORDER);
      delaysMs.push((await arrival) - sentMs);
    }
    return { delaysMs };
  },
};

const [name = '', url = '', step = '', count, mode = '{}'] = process.argv.slice(2);
const newPeer = (): Peer => PEERS[name]?.(url) ?? assert.fail(`there is no peer ${name}`);
const figures = await STEPS[step]?.(newPeer(), Number(count), JSON.parse(mode));
process.stdout.write(JSON.stringify(figures ?? {}), () => process.exit());
