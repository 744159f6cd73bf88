import { formatDuration } from '../../core/units.ts';
import { attemptsOf, dataJsonOf, scalarText } from '../envelope.ts';
import { objectOf, oneLine } from '../json.ts';
import { wholeNumber } from '../options.ts';
import { decodeOutput, printable } from '../printable.ts';
import { PEEK_LIMIT, type PeekedEntry, peekDelayed, peekWaiting } from '../store/peek.ts';
import { scanWaitingLists } from '../store/stats.ts';
import type { Namespaces } from './namespaces.ts';
import { Listing, print, printableJson } from './output.ts';

export interface PeekFlags {
  readonly json?: boolean;
  readonly limit?: string;
}

export async function peek(namespaces: Namespaces, name: string | undefined, flags: PeekFlags): Promise<void> {
  const given = flags.limit ?? PEEK_LIMIT.usual;
  const limit = wholeNumber('--limit', Number(given) || given, 1, PEEK_LIMIT.most);
  const listing = new Listing(flags.json ?? false);
  let isCut = false;
  // One more than is shown, to tell whether there are more.
  for await (const entries of sourcesOf(namespaces, name, limit + 1)) {
    let count = 0;
    for await (const entry of entries) {
      if (++count > limit) isCut = true;
      else await listing.add([flags.json ? asJson(entry) : asText(entry)]);
    }
  }
  await listing.end('No waiting or delayed messages.');
  if (isCut && !flags.json) await print(`There are more than these. For up to ${PEEK_LIMIT.most}: --limit N`);
}

async function* sourcesOf(
  namespaces: Namespaces,
  name: string | undefined,
  most: number,
): AsyncGenerator<AsyncGenerator<PeekedEntry>> {
  for (const { store, queue } of namespaces.placesOf(name)) {
    const queues = queue === null ? [...namespaces.configuredIn(store), ...(await scanWaitingLists(store))] : [queue];
    for (const one of new Set(queues.sort())) yield peekWaiting(store, one, most);
    yield peekDelayed(store, queue, most);
  }
}

function asJson({ queue, raw, envelope, dueAtMs }: PeekedEntry): string {
  const state = dueAtMs === null ? 'waiting' : 'delayed';
  const about = Object.entries({ queue, state, due_at: dueAtMs === null ? null : new Date(dueAtMs) });
  const content: [string, string] = envelope ? ['message', envelope.text] : ['raw', JSON.stringify(decodeOutput(raw))];
  return printableJson(objectOf([...about.map(([key, value]) => [key, JSON.stringify(value)] as const), content]));
}

function asText({ queue, raw, envelope, dueAtMs }: PeekedEntry): string {
  const state = dueAtMs === null ? 'waiting' : `delayed, due in ${formatDuration(dueAtMs - Date.now())}`;
  if (!envelope) return `(no id)  ${printable(queue, 80)}  ${state}\n  raw:   ${printable(decodeOutput(raw), 200)}`;
  return [
    `${printable(scalarText(envelope.fields.id), 80)}  ${printable(queue, 80)}  ${state}  attempts: ${attemptsOf(envelope)}`,
    `  data:  ${printable(oneLine(dataJsonOf(envelope)), 200)}`,
  ].join('\n');
}
