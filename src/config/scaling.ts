import type { BacklogSpec, Spec } from '../core/spec.ts';
import type { Report } from './problems.ts';
import type { Settings } from './schema.ts';
import { type Scope, toArgv } from './scope.ts';

type Range = Exclude<NonNullable<Settings['instances']>, number>;

const READ_EVERY_MS = { list: 2000, command: 5000 };
const READ_TIMEOUT_MS = 10_000;

export function resolveInstances(
  { instances = 1, queue }: Settings,
  scope: Scope,
  report: Report,
): Pick<Spec, 'instances' | 'maxInstances' | 'perInstance' | 'backlog'> {
  if (typeof instances === 'number') return { instances, maxInstances: null, perInstance: null, backlog: null };
  const { min = 1, max = 0, per_instance: perInstance = null, backlog } = instances;
  if (queue === undefined && backlog === undefined)
    report(
      ['instances'],
      '"min" and "max" need something to follow. Add "backlog: {list: KEY}" for the Redis list that this worker takes its jobs from, or "backlog: {command: …}" for a command that prints how many are waiting.',
    );
  if (queue !== undefined && backlog !== undefined)
    report(
      ['instances', 'backlog'],
      'a worker with "queue" follows that; if its program takes its own jobs, remove "queue"',
    );
  if (max < Math.max(1, min)) report(['instances'], 'give a "max" of at least 1, and no lower than "min"');
  return {
    instances: min,
    maxInstances: max,
    perInstance,
    backlog: backlog ? resolveBacklog(backlog, scope, report) : null,
  };
}

function resolveBacklog(given: NonNullable<Range['backlog']>, scope: Scope, report: Report): BacklogSpec {
  const path = ['instances', 'backlog'];
  const { list: lists = [], command, redis, every, timeout: timeoutMs = READ_TIMEOUT_MS } = given;
  if (lists.length > 0 === (command !== undefined)) report(path, 'give either "list" or "command"');
  if (command !== undefined) {
    if (redis !== undefined) report([...path, 'redis'], 'this goes with "list"');
    const argv = toArgv(command, report, [...path, 'command']);
    return { argv, everyMs: every ?? READ_EVERY_MS.command, timeoutMs };
  }
  const redisUrl = redis ?? scope.redisUrl;
  if (redisUrl === null) report([...path, 'list'], 'this needs "redis", here or at the top level');
  return { lists: [...new Set(lists)], redisUrl: redisUrl ?? '', everyMs: every ?? READ_EVERY_MS.list, timeoutMs };
}
