import { EXIT, Failure, messageOf } from '../core/failure.ts';
import { formatSize } from '../core/units.ts';
import { MOST_MESSAGE_BYTES } from '../queue/envelope.ts';
import { stringifyExact } from '../queue/json.ts';
import { durationMs, nonEmptyText, refuse, requireKnownOptions } from '../queue/options.ts';
import { newOutgoing, type Outgoing } from '../queue/store/outgoing.ts';
import type { MessageToSend, SendDefaults, SendOptions } from './queue-options.ts';

export const SEND_OPTIONS: readonly string[] = ['delay', 'unique', 'track'];
const MESSAGE_FIELDS: readonly string[] = ['data', ...SEND_OPTIONS];
/** They go in one request, and Redis serves nobody else meanwhile. */
const MOST_AT_ONCE = 10_000;

export function outgoingOf(queue: string, data: unknown, options: SendOptions): Outgoing {
  const unique = options.unique === undefined ? undefined : nonEmptyText('unique', options.unique);
  const settings = { delayMs: durationMs('delay', options.delay ?? 0), track: Boolean(options.track), unique };
  if (['undefined', 'function', 'symbol'].includes(typeof data)) refuse('The data', data, 'a JSON value');
  return newOutgoing(queue, stringifyExact(data), settings);
}

/** The error for a bad message has its `index`. */
export function allOutgoingOf(queue: string, messages: readonly MessageToSend[], defaults: SendDefaults): Outgoing[] {
  // With one unique key for all, only the first would be sent.
  requireKnownOptions(defaults, ['delay', 'track']);
  durationMs('delay', defaults.delay ?? 0);
  if (!Array.isArray(messages)) refuse('The messages', messages, 'an array of { data }');
  if (messages.length > MOST_AT_ONCE) throw tooMuch(`There are ${messages.length} messages`, String(MOST_AT_ONCE));
  const all: Outgoing[] = [];
  let bytes = 0;
  for (const message of messages) {
    const outgoing = numberedOutgoingOf(queue, message, defaults, all.length);
    all.push(outgoing);
    bytes += outgoing.bytes;
    if (bytes > MOST_MESSAGE_BYTES)
      throw tooMuch(`The first ${all.length} messages are ${bytes} bytes`, formatSize(MOST_MESSAGE_BYTES));
  }
  return all;
}

function numberedOutgoingOf(queue: string, message: MessageToSend, defaults: SendDefaults, index: number): Outgoing {
  try {
    if (typeof message !== 'object' || message === null || !('data' in message))
      refuse('It', message, 'an object with "data"');
    requireKnownOptions(message, MESSAGE_FIELDS);
    const [delay, track] = [message.delay ?? defaults.delay ?? 0, message.track ?? defaults.track ?? false];
    return outgoingOf(queue, message.data, { ...message, delay, track });
  } catch (error) {
    const cause = messageOf(error).replace(/\.?$/, '.');
    throw Object.assign(new Failure(`The message at index ${index}: ${cause} Nothing was sent.`, EXIT.usage), {
      index,
    });
  }
}

function tooMuch(what: string, limit: string): Failure {
  return new Failure(`${what}, over the limit of ${limit} for one call. Nothing was sent. Split them.`, EXIT.usage);
}
