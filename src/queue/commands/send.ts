import { isUtf8 } from 'node:buffer';
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { EXIT, Failure, messageOf } from '../../core/failure.ts';
import { isJson } from '../json.ts';
import { durationMs } from '../options.ts';
import { printable } from '../printable.ts';
import { RedisFailure } from '../redis/connection.ts';
import { readState, Sender } from '../store/send.ts';
import type { Store } from '../store/store.ts';
import type { Namespaces } from './namespaces.ts';
import { print, printableJson } from './output.ts';

export interface SendFlags {
  readonly delay?: string;
  readonly unique?: string;
  readonly wait?: boolean;
  readonly timeout?: string;
  readonly track: boolean;
}

const MOST_IN_FLIGHT = 256;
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
  const sendOne = (dataJson: string): Promise<string> => sender.send(queue, dataJson, sending);
  // With --wait, stdout is for the results alone.
  const report = async (id: string): Promise<void> => {
    if (flags.wait) awaited.add(id);
    else await print(printable(id));
  };
  if (json !== '-' && !isJson(json)) {
    throw usage(`The data is not JSON: ${printable(json, 60)}. Quote it for the shell: '{"order": 7}', '"text"'.`);
  }
  // Node has already replaced the bytes of an argument that is not UTF-8.
  if (`${name}${json}${flags.unique}`.includes('\ufffd') && !isUtf8(readFileSync('/proc/self/cmdline'))) {
    throw usage('The arguments are not UTF-8. Convert them, for example with iconv.');
  }
  try {
    if (json === '-') await sendLines(sendOne, report);
    else await report(await sendOne(json.trim()));
    await printResults(store, awaited, performance.now() + timeoutMs);
  } catch (error) {
    // Without their ids, the messages that were sent could neither be asked about nor told from the others.
    if (json === '-') for (const id of awaited) await print(printableJson(JSON.stringify({ id })));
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

// Sends without waiting for each answer, and reports in order. It stops at the first bad line.
async function sendLines(
  sendOne: (dataJson: string) => Promise<string>,
  report: (id: string) => Promise<void>,
): Promise<void> {
  const lines = createInterface({ input: process.stdin.setEncoding('latin1'), crlfDelay: Number.POSITIVE_INFINITY });
  let reported: Promise<void> = Promise.resolve();
  let failure: Failure | undefined;
  let number = 0;
  let sends = 0;
  const fail = (line: number, error: unknown): void => {
    failure ??= new Failure(`Line ${line}: ${messageOf(error)} Each printed id is a message that was sent.`);
    lines.close();
  };
  for await (const line of lines) {
    const lineNumber = ++number;
    const bytes = Buffer.from(line, 'latin1');
    const dataJson = bytes.toString().trim();
    if (dataJson === '') continue;
    if (!isUtf8(bytes) || !isJson(dataJson)) {
      await reported;
      failure ??= usage(
        `Line ${lineNumber} is not JSON in UTF-8: ${printable(dataJson, 60)}. The lines before it were sent.`,
      );
    }
    if (failure) break;
    const sent = sendOne(dataJson).catch((error: unknown) => fail(lineNumber, error));
    reported = Promise.all([sent, reported]).then(([id]) => (id ? report(id) : undefined));
    if (++sends % MOST_IN_FLIGHT === 0) await reported;
  }
  await reported;
  process.stdin.destroy();
  if (failure) throw failure;
}

/** Removes each id that it has printed. */
async function printResults(store: Store, ids: Set<string>, deadlineMs: number): Promise<void> {
  const errors: string[] = [];
  for (const id of ids) {
    const json = await untilFinished(store, id, deadlineMs);
    const { state, error } = JSON.parse(json);
    if (state === 'failed') errors.push(`Message ${printable(id)} failed: ${printable(String(error), 200)}`);
    await print(printableJson(`{"id":${JSON.stringify(id)},${json.slice(1)}`));
    ids.delete(id);
  }
  if (errors.length > 0) throw new Failure(errors.join('\n'));
}

async function untilFinished(store: Store, id: string, deadlineMs: number): Promise<string> {
  let answeredMs = performance.now();
  for (let pauseMs = 2; ; pauseMs = Math.min(100, pauseMs * 2)) {
    try {
      const json = await readState(store, id);
      if (json === null) throw unknownId(id);
      if (['done', 'failed'].includes(JSON.parse(json).state)) return json;
      answeredMs = performance.now();
    } catch (error) {
      if (!(error instanceof RedisFailure)) throw error;
      if (performance.now() - answeredMs > OUTAGE_PATIENCE_MS) throw stillQueued(id, error.message);
    }
    if (performance.now() > deadlineMs) throw stillQueued(id, 'There is no result yet.');
    await sleep(pauseMs);
  }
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
