import { createRequire } from 'node:module';
import { Redis } from 'ioredis';
import { OURS } from '../rows.ts';

export const ORDER = { order: 1, sku: 'A-100', quantity: 2 };

export interface Mode {
  readonly concurrency?: number;
  readonly serial?: boolean;
  /** The messages wait in the delayed set, all due. */
  readonly delayed?: boolean;
  /** A handler sleeps for a time in this range. */
  readonly handlerMs?: readonly [least: number, most: number];
}

/** A queue library, reduced to what the benchmark asks of it. Each runs in a process of its own, and is never closed. */
export interface Peer {
  fill(count: number, mode: Mode): Promise<void>;
  send(data: unknown): Promise<unknown>;
  sendMany(data: readonly unknown[]): Promise<unknown>;
  consume(handler: () => Promise<void>, mode: Mode): Promise<unknown>;
}

const require = createRequire(import.meta.url);
const PAGE = 5000;

export function* pages(count: number): Generator<number[]> {
  for (let from = 0; from < count; from += PAGE) {
    yield Array.from({ length: Math.min(PAGE, count - from) }, (_, index) => from + index);
  }
}

export function envelope(id: number, more: object = {}): string {
  return JSON.stringify({ id, time: 1_800_000_000, delay: 0, attempts: 0, queue: 'q', data: ORDER, ...more });
}

export async function fillRedis(redis: Redis, count: number, { delayed }: Mode = {}): Promise<void> {
  for (const ids of pages(count)) {
    if (delayed) await redis.zadd('{redis-queue}-delayed', ...ids.flatMap((id) => [id, envelope(id)]));
    else await redis.lpush('{redis-queue}-waitingq', ...ids.map((id) => envelope(id)));
  }
}

export const PEERS: Readonly<Record<string, (url: string) => Peer>> = {
  [OURS](url) {
    const queue = new (require('../../dist/index.cjs').Queue)(url);
    return {
      fill: (count, mode) => fillRedis(new Redis(url), count, mode),
      send: (data) => queue.send('q', data),
      sendMany: (all) =>
        queue.sendMany(
          'q',
          all.map((data) => ({ data })),
        ),
      consume: (handler, { concurrency, serial }) => queue.subscribe('q', handler, { concurrency, serial }),
    };
  },

  BullMQ(url) {
    const { Queue, Worker } = require('bullmq');
    const connection = new Redis(url, { maxRetriesPerRequest: null });
    const queue = new Queue('q', { connection, defaultJobOptions: { removeOnComplete: true } });
    return {
      async fill(count, { serial, delayed }) {
        if (serial) await queue.setGlobalConcurrency(1);
        const job = { name: 'order', data: ORDER, opts: delayed ? { delay: 1 } : {} };
        for (const ids of pages(count)) await queue.addBulk(ids.map(() => job));
      },
      send: (data) => queue.add('order', data),
      sendMany: (all) => queue.addBulk(all.map((data) => ({ name: 'order', data }))),
      consume: (handler, { concurrency = 1 }) => new Worker('q', handler, { connection, concurrency }).waitUntilReady(),
    };
  },
};
