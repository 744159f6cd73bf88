import { isUtf8 } from 'node:buffer';
import { randomUUID } from 'node:crypto';
import { membersOf, objectOf, parseExact } from './json.ts';

export const MOST_MESSAGE_BYTES = 16 * 1024 * 1024;

/** The fields that we read of a message. Any producer may have written them, so none is trusted. */
export interface Fields {
  readonly id?: unknown;
  readonly time?: unknown;
  readonly delay?: unknown;
  readonly attempts?: unknown;
  readonly queue?: unknown;
  readonly track?: unknown;
  readonly unique?: unknown;
  readonly error?: unknown;
  readonly failed_at?: unknown;
  readonly stack?: unknown;
  readonly nonce?: unknown;
  readonly ref?: unknown;
  readonly data: unknown;
}

export interface Envelope {
  readonly text: string;
  readonly fields: Fields;
}

export interface NewMessage {
  readonly id: string;
  readonly queue: string;
  readonly dataJson: string;
  readonly delayMs?: number;
  readonly track?: boolean;
  readonly unique?: string | undefined;
}

/** `data` comes last, so that Redis's scripts can read the rest without it. */
export function newEnvelope({ id, queue, dataJson, delayMs = 0, track, unique }: NewMessage): string {
  const time = Math.floor(Date.now() / 1000);
  const head = JSON.stringify({
    id,
    time,
    delay: delayMs / 1000,
    attempts: 0,
    queue,
    track: track || undefined,
    unique,
  });
  return `${head.slice(0, -1)},"data":${dataJson}}`;
}

/** For the field `waits_since` of a message that is queued again. Its wait counts from then, and no longer from its `time`. */
export function waitsSince(delayMs: number): number {
  return (Date.now() + delayMs) / 1000;
}

/** Null for a malformed message. */
export function readEnvelope(raw: Buffer): Envelope | null {
  const json = readJson(raw);
  const fields = json?.value;
  return json && typeof fields === 'object' && fields !== null && 'data' in fields ? { text: json.text, fields } : null;
}

/** Gives the value of a plain list an envelope of its own. Null if it is not JSON. */
export function wrapBareValue(raw: Buffer, queue: string): Envelope | null {
  const json = readJson(raw);
  if (!json) return null;
  const id = randomUUID();
  const fields = { id, time: Math.floor(Date.now() / 1000), data: json.value };
  return { text: newEnvelope({ id, queue, dataJson: json.text }), fields };
}

/** Sets fields, or removes those given as undefined. All others keep their bytes. */
export function editEnvelope(text: string, changes: Readonly<Record<string, string | number | undefined>>): string {
  const members = membersOf(text);
  const data = members.get('data') ?? 'null';
  for (const [key, value] of Object.entries({ ...changes, data: undefined })) {
    if (value === undefined) members.delete(key);
    else members.set(key, JSON.stringify(value));
  }
  return objectOf([...members, ['data', data]]);
}

export function dataJsonOf({ text }: Envelope): string {
  return membersOf(text).get('data') ?? 'null';
}

export function attemptsOf({ fields }: Envelope): number {
  const attempts = scalarText(fields.attempts);
  return /^\d{1,9}$/.test(attempts) ? Number(attempts) : 0;
}

/** A string or number as text; anything else is empty. */
export function scalarText(value: unknown): string {
  return isScalar(value) ? String(value) : '';
}

export function isScalar(value: unknown): value is string | number | bigint {
  return typeof value === 'string' || typeof value === 'number' || typeof value === 'bigint';
}

function readJson(raw: Buffer): { text: string; value: unknown } | null {
  const text = raw.toString();
  if (text.includes('\ufffd') && !isUtf8(raw)) return null;
  try {
    return { text, value: parseExact(text) };
  } catch {
    return null;
  }
}
