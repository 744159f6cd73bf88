import type { RedisReport } from './queue-spec.ts';

/** Why queues and locks cannot rely on this Redis now, or null. */
export function redisTrouble({ refusal, settings }: RedisReport): string | null {
  if (refusal !== null) return `Redis takes no writes: ${refusal.split('. ')[0]?.replace(/\.$/, '')}.`;
  if (!settings || settings.evictionPolicy === 'noeviction' || settings.evictedKeys === 0) return null;
  return `Redis has evicted keys (${settings.evictedKeys}), which may have been messages or locks. Set its maxmemory-policy to noeviction.`;
}

/** What it is set up to lose. */
export function redisWarnings(report: RedisReport): string[] {
  const { refusal, settings } = report;
  return [
    refusal !== null && redisTrouble(report),
    !settings && 'Redis does not tell whether it can evict or persists. Allow its user +info.',
    settings &&
      settings.evictionPolicy !== 'noeviction' &&
      `Redis can evict messages and locks: its maxmemory-policy is ${settings.evictionPolicy}. Set it to noeviction.`,
    settings?.appendOnly === false &&
      'Redis does not persist its writes: a restart loses all since its last snapshot, if any. Turn on appendonly.',
  ].filter((warning) => typeof warning === 'string');
}
