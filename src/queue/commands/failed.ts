import { EXIT, Failure } from '../../core/failure.ts';
import { plural } from '../../core/text.ts';
import { attemptsOf, dataJsonOf, scalarText } from '../envelope.ts';
import { oneLine } from '../json.ts';
import { wholeNumber } from '../options.ts';
import { decodeOutput, printable } from '../printable.ts';
import { type FailedEntry, failedPages, retryFailed } from '../store/failed.ts';
import { isCalled, type Namespaces } from './namespaces.ts';
import { print, printableJson } from './output.ts';

const DEFAULT_LIMIT = 20;
const MALFORMED = 'malformed: not JSON, or not a message';

export interface FailedFlags {
  readonly json?: boolean;
  readonly limit?: string;
}

export async function failed(namespaces: Namespaces, name: string | undefined, flags: FailedFlags): Promise<void> {
  const given = flags.limit ?? (flags.json ? 'all' : DEFAULT_LIMIT);
  const limit = given === 'all' ? Number.POSITIVE_INFINITY : wholeNumber('--limit', Number(given) || given, 1);
  let shown = 0;
  for await (const entries of pagesOf(namespaces, name)) {
    const lines = entries
      .slice(0, limit - shown)
      .map((entry, index) => (flags.json ? `${shown + index === 0 ? '[' : ','}${asJson(entry)}` : asText(entry)));
    if (lines.length > 0) await print(lines.join('\n'));
    shown += lines.length;
    if (lines.length === entries.length) continue;
    if (!flags.json) await print(`These are the newest ${limit}. For the rest: --limit all`);
    break;
  }
  if (flags.json) await print(shown === 0 ? '[]' : ']');
  else if (shown === 0) await print('No failed messages.');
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
  return [
    `${printable(id, 80)}  ${printable(queue, 80)}  attempts: ${attemptsOf(envelope)}`,
    `  error: ${printable(scalarText(envelope.fields.error), 400)}`,
    `  data:  ${printable(oneLine(dataJsonOf(envelope)), 200)}`,
  ].join('\n');
}
