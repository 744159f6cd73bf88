import { randomUUID } from 'node:crypto';
import { EXIT, Failure } from '../../core/failure.ts';
import { formatSize } from '../../core/units.ts';
import { MOST_MESSAGE_BYTES, newEnvelope } from '../envelope.ts';

export interface SendSettings {
  readonly delayMs: number;
  readonly track: boolean;
  readonly unique: string | undefined;
}

/** A message that is ready to be sent. */
export interface Outgoing extends SendSettings {
  readonly id: string;
  readonly queue: string;
  readonly text: string;
  readonly bytes: number;
}

/** Throws for a message that cannot be sent. */
export function newOutgoing(queue: string, dataJson: string, settings: SendSettings): Outgoing {
  const { delayMs, unique } = settings;
  if (unique === '') throw new Failure('The unique key is empty. Give one, or leave the option out.', EXIT.usage);
  const [id, track] = [randomUUID(), settings.track || unique !== undefined];
  const text = newEnvelope({ id, queue, dataJson, delayMs, unique, track });
  const bytes = Buffer.byteLength(text);
  if (bytes > MOST_MESSAGE_BYTES) {
    throw new Failure(
      `The message is ${bytes} bytes, over the limit of ${formatSize(MOST_MESSAGE_BYTES)}. Store the data elsewhere and send a reference to it.`,
    );
  }
  return { id, queue, text, bytes, delayMs, track, unique };
}

export function bytesOf(messages: readonly Outgoing[]): number {
  return messages.reduce((sum, { bytes }) => sum + bytes, 0);
}
