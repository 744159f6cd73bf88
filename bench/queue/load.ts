import { setTimeout as sleep } from 'node:timers/promises';
import type { Redis } from 'ioredis';

const SETTLE_MS = 3000;
/** Two of BullMQ's waits for a message. */
const IDLE_MS = 10_000;

export async function statistic(redis: Redis, name: string): Promise<number> {
  return Number(new RegExp(`^${name}:(\\d+)`, 'm').exec(await redis.info('stats'))?.[1]);
}

/** Commands a second. Redis counts a script, and each command inside it. */
export async function idleCommandRate(redis: Redis): Promise<number> {
  await sleep(SETTLE_MS);
  const before = await statistic(redis, 'total_commands_processed');
  await sleep(IDLE_MS);
  return (((await statistic(redis, 'total_commands_processed')) - before - 1) / IDLE_MS) * 1000;
}
