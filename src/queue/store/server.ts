import type { RedisReport } from '../../core/queue-spec.ts';
import type { Store } from './store.ts';

/** How the server that has the namespace is set up, and whether it takes writes. */
export async function inspectServer(store: Store): Promise<RedisReport> {
  const [refusal, info] = (await store.run<[Buffer, Buffer]>('inspect', [], [])).map(String);
  const field = (name: string): string | undefined => new RegExp(`^${name}:(\\S*)`, 'm').exec(info ?? '')?.[1];
  const evictionPolicy = field('maxmemory_policy');
  return {
    refusal: refusal || null,
    settings: evictionPolicy
      ? { evictionPolicy, evictedKeys: Number(field('evicted_keys') ?? 0), appendOnly: field('aof_enabled') !== '0' }
      : null,
  };
}
