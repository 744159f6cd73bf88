import { FINAL_STATES, QUEUE_DEFAULTS, type QueueSpec } from '../core/queue-spec.ts';
import { retryDelayOf } from '../core/retry-delay.ts';
import { isNodeScript } from './launch.ts';
import type { Report } from './problems.ts';
import type { Settings } from './schema.ts';
import type { Scope } from './scope.ts';

export function resolveQueue(settings: Settings, scope: Scope, report: Report): QueueSpec | null {
  if (settings.queue === undefined) return null;
  const queue = Array.isArray(settings.queue) ? { name: settings.queue } : settings.queue;
  const names = queue.name ?? [];
  const handler = queue.handler ?? (isNodeScript(settings.script) ? 'module' : 'process');

  if (scope.redisUrl === null) report(['queue'], 'this needs "redis" at the top level');
  if (names.length > 0 === (queue.list !== undefined)) report(['queue'], 'give either "name" or "list"');
  if (handler === 'module' && !isNodeScript(settings.script))
    report(['queue', 'handler'], '"module" needs a JavaScript or TypeScript "script"');
  if (queue.serial && (queue.concurrency ?? 1) > 1)
    report(['queue', 'concurrency'], '"serial" means one message at a time');
  if (queue.result !== undefined && handler !== 'process')
    report(['queue', 'result'], 'this is for a "process" handler');
  if (queue.max_wait && queue.list !== undefined)
    report(['queue', 'max_wait'], 'the values of a plain list do not say when they were sent, so this needs "name"');
  const retryDelay = retryDelayOf(queue.retry_delay);
  if (!retryDelay) report(['queue', 'retry_delay'], '"min" is higher than "max"');
  return {
    names,
    list: queue.list ?? null,
    handler,
    concurrency: queue.concurrency ?? QUEUE_DEFAULTS.concurrency,
    serial: queue.serial ?? QUEUE_DEFAULTS.serial,
    maxAttempts: queue.max_attempts ?? QUEUE_DEFAULTS.maxAttempts,
    retryDelayMs: retryDelay?.retryDelayMs ?? QUEUE_DEFAULTS.retryDelayMs,
    retryDelayMaxMs: retryDelay?.retryDelayMaxMs ?? null,
    rate: queue.rate ?? QUEUE_DEFAULTS.rate,
    maxWaitMs: queue.max_wait ?? QUEUE_DEFAULTS.maxWaitMs,
    freeUnique: FINAL_STATES.filter((state) => queue.free_unique?.includes(state)),
    timeoutMs: queue.timeout ?? QUEUE_DEFAULTS.timeoutMs,
    prefix: queue.prefix ?? QUEUE_DEFAULTS.prefix,
    keys: queue.keys ?? QUEUE_DEFAULTS.keys,
    result: queue.result ?? QUEUE_DEFAULTS.result,
    resultTtlMs: queue.result_ttl ?? QUEUE_DEFAULTS.resultTtlMs,
  };
}
