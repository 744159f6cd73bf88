import { ACTIONS } from '../client/actions.ts';
import { describePending, describeUnhandled, notesOnOutcome } from '../client/outcome.ts';
import { type CallOptions, noAnswerOf } from '../control/call.ts';
import { Failure, messageOf } from '../core/failure.ts';
import type { Outcome } from '../core/fleet/events.ts';
import { hidePasswords } from '../core/secrets.ts';
import { listSome, plainText, plural } from '../core/text.ts';
import { retry } from '../queue/commands/failed.ts';
import { pause, resume } from '../queue/commands/pause.ts';
import { purge } from '../queue/commands/purge.ts';
import { RedisFailure } from '../queue/redis/connection.ts';
import { removeFailed, retryFailed } from '../queue/store/failed.ts';
import type { ActionRequest, ActionResult } from './api.ts';
import type { Monitor } from './monitor.ts';
import { keyOf, type Redis } from './redis.ts';
import { excerptOf } from './rows.ts';

const MOST_TROUBLES = 3;

/** Never rejects: a failure is a result too. */
export async function perform(
  monitor: Monitor,
  request: ActionRequest,
  tell: (progress: string) => void,
): Promise<ActionResult> {
  const options: CallOptions = {
    onProgress(progress) {
      if ('note' in progress) tell(plainText(progress.note));
      if ('pending' in progress && progress.pending.length > 0)
        tell(`waiting for ${listSome(progress.pending.map(describePending), 4)}`);
    },
  };
  try {
    return await carryOut(monitor, request, options);
  } catch (error) {
    const mayHaveHappened =
      error instanceof RedisFailure ? error.uncertain : /lost|silent/.test(noAnswerOf(error) ?? '');
    return { result: mayHaveHappened ? 'unknown' : 'failed', text: plainText(hidePasswords(messageOf(error))) };
  } finally {
    monitor.feed.hurry();
  }
}

async function carryOut(monitor: Monitor, request: ActionRequest, options: CallOptions): Promise<ActionResult> {
  const { client } = monitor;
  switch (request.action) {
    case 'scale': {
      const { name, count } = request;
      const done = count === null ? `${name} follows its config again` : `${name} has ${plural(count, 'instance')}`;
      return resultOf(await client.insist('scale', { name, count }, options), done);
    }
    case 'pause_queue':
      return onQueues(monitor, ({ namespaces }, say) => pause(namespaces, request.name, say));
    case 'resume_queue':
      return onQueues(monitor, ({ namespaces }, say) => resume(namespaces, request.name, say));
    case 'retry_all':
      return onQueues(monitor, ({ namespaces }, say) => {
        // The command would then take those of every app on this Redis.
        if (request.name === null && namespaces.configuredNames.length === 0)
          throw new Failure('No queue is configured, so one must be named.');
        return retry(namespaces, [], { all: true, queue: request.name ?? undefined }, say);
      });
    case 'delete_all':
      return onQueues(monitor, ({ namespaces }, say) =>
        purge(namespaces, request.name ?? undefined, { failed: true }, say),
      );
    case 'retry':
    case 'delete':
      return onQueues(monitor, async ({ namespaces }, say) => {
        const [take, done] = request.action === 'retry' ? [retryFailed, 'queued again'] : [removeFailed, 'deleted'];
        let count = 0;
        for (const store of namespaces.stores) count += await take(store, (entry) => keyOf(entry) === request.key);
        if (count === 0) throw new Failure(`Nothing was ${done}: that message is no longer in the failed list.`);
        await say(`${plural(count, 'failed message')} ${done}.`);
      });
    default: {
      const { perform, done } = ACTIONS[request.action];
      const outcome = await perform(client, request.name, options);
      const isIdle = request.action === 'restart' && outcome.affected?.length === 0;
      return resultOf(outcome, isIdle ? 'nothing was restarted, as it is not running' : `${done} ${request.name}`);
    }
  }
}

export function resultOf(outcome: Outcome, done: string): ActionResult {
  const { troubles, waitsFor } = outcome;
  const result = troubles.length > 0 ? 'failed' : waitsFor === undefined ? 'done' : 'unknown';
  const lines = [
    ...(result === 'done' ? [done] : []),
    ...troubles
      .slice(0, MOST_TROUBLES)
      .flatMap(({ label, text, output }) => [`${label}: ${text}`, ...excerptOf(output)]),
    ...(troubles.length > MOST_TROUBLES ? [`and ${troubles.length - MOST_TROUBLES} more`] : []),
    ...describeUnhandled(outcome),
    ...notesOnOutcome(outcome),
  ];
  return { result, text: plainText(lines.join('\n')) };
}

/** Runs a queue command, and takes what it would print for the result. */
async function onQueues(
  { sources: { redis } }: Monitor,
  command: (redis: Redis, say: (text: string) => Promise<void>) => Promise<void>,
): Promise<ActionResult> {
  if (!redis) throw new Failure('The config has no "redis" key.');
  const lines: string[] = [];
  await command(redis, async (text) => void lines.push(text)).finally(() => redis.forgetReadings());
  return { result: 'done', text: lines.join('\n') };
}
