import { isUtf8 } from 'node:buffer';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf, EXIT, Failure, messageOf } from '../../core/failure.ts';
import { isJson } from '../json.ts';
import { durationMs } from '../options.ts';
import { printable } from '../printable.ts';
import { RedisFailure } from '../redis/connection.ts';
import { newOutgoing, type Outgoing } from '../store/outgoing.ts';
import { readState, readStates, Sender } from '../store/send.ts';
import { PAGE, type Store } from '../store/store.ts';
import type { Namespaces } from './namespaces.ts';
import { print, printableJson } from './output.ts';
import { sendLines } from './send-lines.ts';

export interface SendFlags {
  readonly delay?: string;
  readonly unique?: string;
  readonly wait?: boolean;
  readonly timeout?: string;
  readonly track: boolean;
}

const MOST_READ_AT_ONCE = 256;
const OUTAGE_PATIENCE_MS = 30_000;

export async function send(namespaces: Namespaces, name: string, json: string, flags: SendFlags): Promise<void> {
  if (json === '-' && flags.unique !== undefined) throw usage('--unique is for one message; it cannot go with "-".');
  if (flags.wait && !flags.track) throw usage('--wait needs a tracked message. Leave out --no-track.');
  if (flags.timeout !== undefined && !flags.wait) throw usage('--timeout limits --wait. Add --wait.');
  const { store, queue } = namespaces.locate(name);
  const sending = { delayMs: durationMs('--delay', flags.delay ?? 0), track: flags.track, unique: flags.unique };
  const timeoutMs = flags.timeout === undefined ? Number.POSITIVE_INFINITY : durationMs('--timeout', flags.timeout);

  const awaited = new Set<string>();
  const sender = new Sender(store);
  const outgoingOf = (dataJson: string): Outgoing => newOutgoing(queue, dataJson, sending);
  const sendAll = (messages: readonly Outgoing[]): Promise<string[]> => sender.send(messages);
  // With --wait, stdout is for the results alone.
  const report = async (ids: readonly string[]): Promise<void> => {
    if (flags.wait) for (const id of ids) awaited.add(id);
    else await print(ids.map((id) => printable(id)).join('\n'));
  };
  if (json !== '-' && !isJson(json)) {
    throw usage(`The data is not JSON: ${printable(json, 60)}. Quote it for the shell: '{"order": 7}', '"text"'.`);
  }
  // Node has already replaced the bytes of an argument that is not UTF-8.
  if (`${name}${json}${flags.unique}`.includes('\ufffd') && !isUtf8(readFileSync('/proc/self/cmdline'))) {
    throw usage('The arguments are not UTF-8. Convert them, for example with iconv.');
  }
  try {
    if (json === '-') await sendLines(outgoingOf, sendAll, report);
    else await report(await sendAll([outgoingOf(json.trim())])).catch(sentButNotPrinted);
    await printResults(store, awaited, performance.now() + timeoutMs);
  } catch (error) {
    // Without their ids, the messages that were sent could neither be asked about nor told from the others.
    const lines = json === '-' ? [...awaited].map((id) => printableJson(JSON.stringify({ id }))) : [];
    if (lines.length > 0) await print(lines.join('\n')).catch(() => {});
    throw error;
  }
}

export async function result(namespaces: Namespaces, id: string): Promise<void> {
  for (const store of namespaces.stores) {
    const state = await readState(store, id);
    if (state !== null) return print(printableJson(state));
  }
  throw unknownId(id);
}

/** Removes each id that it has printed. */
async function printResults(store: Store, ids: Set<string>, deadlineMs: number): Promise<void> {
  const errors: string[] = [];
  const all = [...ids];
  // It reads further ahead while results are ready and small.
  for (let at = 0, count = 1; at < all.length; ) {
    const results = await untilFinished(store, all.slice(at, at + count), deadlineMs);
    const lines = results.map(({ id, json, state, error }) => {
      if (state === 'failed') errors.push(`Message ${printable(id)} failed: ${printable(String(error), 200)}`);
      return printableJson(`{"id":${JSON.stringify(id)},${json.slice(1)}`);
    });
    const text = lines.join('\n');
    await print(text).catch(sentButNotPrinted);
    for (const { id } of results) ids.delete(id);
    at += results.length;
    count = text.length > PAGE.bytes ? 1 : Math.min(MOST_READ_AT_ONCE, 2 * results.length);
  }
  if (errors.length > 0) throw new Failure(errors.join('\n'));
}

interface Finished {
  readonly id: string;
  readonly json: string;
  readonly state: string;
  readonly error: unknown;
}

/** Waits for the first, and gives it with those behind it that have finished too. */
async function untilFinished(store: Store, ids: readonly string[], deadlineMs: number): Promise<Finished[]> {
  const [first = ''] = ids;
  let answeredMs = performance.now();
  for (let pauseMs = 2, asked = ids; ; pauseMs = Math.min(100, pauseMs * 2), asked = [first]) {
    try {
      const states = await readStates(store, asked);
      if (states[0] === null) throw unknownId(first);
      const finished: Finished[] = [];
      for (const [index, json] of states.entries()) {
        const { state, error } = JSON.parse(json ?? '{}');
        if (json === null || !['done', 'failed'].includes(state)) break;
        finished.push({ id: asked[index] ?? '', json, state, error });
      }
      if (finished.length > 0) return finished;
      answeredMs = performance.now();
    } catch (error) {
      if (!(error instanceof RedisFailure)) throw error;
      if (performance.now() - answeredMs > OUTAGE_PATIENCE_MS) throw stillQueued(first, error.message);
    }
    if (performance.now() > deadlineMs) throw stillQueued(first, 'There is no result yet.');
    await sleep(pauseMs);
  }
}

/** For when all has been sent. A reader that has gone is no error then. */
function sentButNotPrinted(error: unknown): never {
  throw codeOf(error) === 'EPIPE' ? error : new Failure(`Cannot print: ${messageOf(error)}. Everything was sent.`);
}

function stillQueued(id: string, cause: string): Failure {
  return new Failure(`${cause} The message stays queued; ask again with: tsup-ervisor queue result ${printable(id)}`);
}

function unknownId(id: string): Failure {
  return new Failure(
    `No result for "${printable(id)}": the message was not tracked, was purged, or its result has expired.`,
  );
}

function usage(message: string): Failure {
  return new Failure(message, EXIT.usage);
}
