import { EXIT, Failure } from '../../core/failure.ts';
import { plural } from '../../core/text.ts';
import { attemptsOf, dataJsonOf, scalarText } from '../envelope.ts';
import { oneLine } from '../json.ts';
import { wholeNumber } from '../options.ts';
import { decodeOutput, printable } from '../printable.ts';
import { type FailedEntry, failedPages, retryFailed } from '../store/failed.ts';
import { isCalled, type Namespaces } from './namespaces.ts';
import { Listing, print, printableJson } from './output.ts';

const DEFAULT_LIMIT = 20;
/** --json has all of them. */
const MOST_STACK_LINES = 6;
export const MALFORMED = 'malformed: not JSON, or not a message';

export interface FailedFlags {
  readonly json?: boolean;
  readonly limit?: string;
}

export async function failed(namespaces: Namespaces, name: string | undefined, flags: FailedFlags): Promise<void> {
  const given = flags.limit ?? (flags.json ? 'all' : DEFAULT_LIMIT);
  const limit = given === 'all' ? Number.POSITIVE_INFINITY : wholeNumber('--limit', Number(given) || given, 1);
  const listing = new Listing(flags.json ?? false);
  for await (const entries of pagesOf(namespaces, name)) {
    const chosen = entries.slice(0, limit - listing.shown);
    await listing.add(chosen.map(flags.json ? asJson : asText));
    if (chosen.length === entries.length) continue;
    if (!flags.json) await print(`These are the newest ${limit}. For the rest: --limit all`);
    break;
  }
  await listing.end('No failed messages.');
}

export interface RetryFlags {
  readonly all?: boolean;
  readonly queue?: string;
  readonly allQueues?: boolean;
}

export async function retry(namespaces: Namespaces, ids: readonly string[], flags: RetryFlags): Promise<void> {
  if (Boolean(flags.all) === ids.length > 0) {
    throw new Failure('Give either the ids to retry, or --all. "tsup-ervisor queue failed" shows the ids.', EXIT.usage);
  }
  const wanted = new Set(ids);
  const missing = new Set(ids);
  // An id names its message, and --redis has no config to go by.
  const allQueues = flags.allQueues || !flags.all || namespaces.configuredNames.length === 0;
  let count = 0;
  for (const store of namespaces.stores) {
    const isChosen = namespaces.chooseQueues(store, flags.queue, allQueues);
    count += await retryFailed(store, ({ id, queue }) => {
      const chosen = isChosen(queue) && (flags.all || wanted.has(id));
      if (chosen) missing.delete(id);
      return chosen;
    });
  }
  await print(`Queued ${plural(count, 'failed message')} again.`);
  if (missing.size > 0) {
    throw new Failure(
      `No failed message has the id ${printable([...missing].join(', '))}. See: tsup-ervisor queue failed`,
    );
  }
}

async function* pagesOf(namespaces: Namespaces, name: string | undefined): AsyncGenerator<FailedEntry[]> {
  for (const store of namespaces.stores) {
    for await (const page of failedPages(store)) yield page.filter(({ queue }) => isCalled(queue, name));
  }
}

function asJson({ envelope, raw }: FailedEntry): string {
  return printableJson(envelope?.text ?? JSON.stringify({ error: MALFORMED, raw: decodeOutput(raw) }));
}

function asText({ envelope, raw, id, queue }: FailedEntry): string {
  if (!envelope) return `(${MALFORMED})\n  raw:   ${printable(decodeOutput(raw), 200)}`;
  const { failed_at: seconds, stack } = envelope.fields;
  const at = typeof seconds === 'number' ? new Date(seconds * 1000).toJSON()?.replace('.000', '') : null;
  const frames = scalarText(stack).split('\n').filter(Boolean);
  return [
    `${printable(id, 80)}  ${printable(queue, 80)}  attempts: ${attemptsOf(envelope)}${at ? `  failed: ${at}` : ''}`,
    `  error: ${printable(scalarText(envelope.fields.error), 400)}`,
    `  data:  ${printable(oneLine(dataJsonOf(envelope)), 200)}`,
    // A single line says no more than the error.
    ...(frames.length > 1 ? frames.slice(0, MOST_STACK_LINES) : []).map(
      (frame, index) => `  ${index === 0 ? 'stack:' : '      '} ${printable(frame, 200)}`,
    ),
  ].join('\n');
}
