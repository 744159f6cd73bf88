import { setTimeout as sleep } from 'node:timers/promises';
import { QUEUE_DEFAULTS } from '../core/queue-spec.ts';
import { redisWarnings } from '../core/redis-health.ts';
import type { Config } from '../core/spec.ts';
import { warn } from './print.ts';

const PATIENCE_MS = 1000;

/** Names what the config's Redis is set up to lose. One that is out of reach, as in CI, is passed over. */
export async function warnAboutRedis({ redisUrl, specs }: Config): Promise<void> {
  const user = specs.find(({ queue, job, oneHost }) => queue || oneHost || job?.oneHost);
  if (redisUrl === null || !user) return;
  const link = (await import('../entries/queue-link.ts')).openLink(redisUrl);
  const inspecting = link.inspect(user.queue ?? QUEUE_DEFAULTS).catch(() => null);
  const report = await Promise.race([inspecting, sleep(PATIENCE_MS, null, { ref: false })]);
  link.close();
  for (const warning of report ? redisWarnings(report) : []) warn(warning, 'warning:');
}
