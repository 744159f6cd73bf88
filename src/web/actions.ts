import { ACTIONS } from '../client/actions.ts';
import { describePending, describeUnhandled, notesOnOutcome } from '../client/outcome.ts';
import { type CallOptions, noAnswerOf } from '../control/call.ts';
import { Failure, messageOf } from '../core/failure.ts';
import type { Outcome } from '../core/fleet/events.ts';
import { hidePasswords } from '../core/secrets.ts';
import { parseLabel } from '../core/spec.ts';
import { listSome, plainText, plural } from '../core/text.ts';
import { isCalled, type Namespaces } from '../queue/commands/namespaces.ts';
import { pause, resume } from '../queue/commands/pause.ts';
import { RedisFailure } from '../queue/redis/connection.ts';
import { type FailedEntry, removeFailed, retryFailed } from '../queue/store/failed.ts';
import type { ActionRequest, ActionResult, QueueRequest } from './api.ts';
import { HttpError, unknown } from './guards.ts';
import type { Monitor } from './monitor.ts';
import { keyOf, ownFailures } from './redis.ts';
import { excerptOf } from './rows.ts';

const MOST_TROUBLES = 3;

type ProcessRequest = Exclude<ActionRequest, QueueRequest>;
type Work = (options: CallOptions) => Promise<ActionResult>;

/** What a request comes to. Throws an HttpError for a name that this project does not have. */
export function workFor(monitor: Monitor, request: ActionRequest): Work {
  if (!isForQueue(request)) {
    assertKnown(monitor, request);
    return (options) => onProcesses(monitor, request, options);
  }
  const { redis, config } = monitor.sources;
  // A command would then take the messages of every app on this Redis.
  if (!redis || !config.specs.some(({ queue }) => queue)) throw new HttpError(404, 'The config has no queue.');
  const namespaces = redis.namespacesOf(request.worker ?? '', ('name' in request && request.name) || undefined);
  return async () => {
    const lines: string[] = [];
    await onQueues(namespaces, request, async (text) => void lines.push(text)).finally(() => redis.forgetReadings());
    return { result: 'done', text: lines.join('\n') };
  };
}

/** Never rejects: a failure is a result too. */
export async function perform(monitor: Monitor, work: Work, tell: (progress: string) => void): Promise<ActionResult> {
  const options: CallOptions = {
    onProgress(progress) {
      if ('note' in progress) tell(plainText(progress.note));
      if ('pending' in progress && progress.pending.length > 0)
        tell(`waiting for ${listSome(progress.pending.map(describePending), 4)}`);
    },
  };
  try {
    return await work(options);
  } catch (error) {
    const mayHaveHappened =
      error instanceof RedisFailure ? error.uncertain : /lost|silent/.test(noAnswerOf(error) ?? '');
    return { result: mayHaveHappened ? 'unknown' : 'failed', text: plainText(hidePasswords(messageOf(error))) };
  } finally {
    monitor.feed.hurry();
  }
}

function assertKnown({ parts }: Monitor, request: ProcessRequest): void {
  const { name, instance } = parseLabel(request.name);
  const part = parts.get(name);
  const isForJob = ['run', 'pause', 'resume'].includes(request.action);
  if (!part || (isForJob && part.jobs.length === 0)) throw unknown(isForJob ? 'job' : 'worker or job', request.name);
  const instances = part.jobs.length > 0 ? [0] : part.workers.map((worker) => worker.instance);
  if (instance !== null && !instances.includes(instance)) throw unknown('instance', request.name);
}

function isForQueue(request: ActionRequest): request is QueueRequest {
  return /^(retry|delete)|_queue$/.test(request.action);
}

async function onProcesses({ client }: Monitor, request: ProcessRequest, options: CallOptions): Promise<ActionResult> {
  if (request.action === 'scale') {
    const { name, count } = request;
    const done = count === null ? `${name} follows its config again` : `${name} has ${plural(count, 'instance')}`;
    return resultOf(await client.insist('scale', { name, count }, options), done);
  }
  const { perform, done } = ACTIONS[request.action];
  const outcome = await perform(client, request.name, options);
  const isIdle = request.action === 'restart' && outcome.affected?.length === 0;
  return resultOf(outcome, isIdle ? 'nothing was restarted, as it is not running' : `${done} ${request.name}`);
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

/** `say` gets what the queue command would print. */
async function onQueues(
  namespaces: Namespaces,
  request: QueueRequest,
  say: (text: string) => Promise<void>,
): Promise<void> {
  switch (request.action) {
    case 'pause_queue':
      return pause(namespaces, request.name, say);
    case 'resume_queue':
      return resume(namespaces, request.name, say);
    case 'retry_all':
    case 'delete_all':
    case 'retry':
    case 'delete': {
      const isRetry = request.action.startsWith('retry');
      const [take, done] = isRetry ? [retryFailed, 'queued again'] : [removeFailed, 'deleted'];
      const isChosen = (entry: FailedEntry): boolean =>
        'key' in request
          ? keyOf(entry) === request.key
          : entry.queue !== '' && isCalled(entry.queue, request.name ?? undefined);
      let count = 0;
      for (const store of namespaces.stores) {
        const isOwn = ownFailures(namespaces, store);
        count += await take(store, (entry) => isOwn(entry) && isChosen(entry));
      }
      if (count === 0 && 'key' in request)
        throw new Failure(
          `Nothing was ${done}: that message is ${isRetry ? 'malformed, or ' : ''}no longer in the failed list.`,
        );
      return say(`${plural(count, 'failed message')} ${done}.`);
    }
  }
}
