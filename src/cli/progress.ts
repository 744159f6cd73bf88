import { describePending, describeUnhandled, notesOnOutcome } from '../client/outcome.ts';
import type { Progress } from '../control/protocol.ts';
import { EXIT } from '../core/failure.ts';
import type { Outcome } from '../core/fleet/events.ts';
import { listSome, plainText } from '../core/text.ts';
import { paint, warn, write } from './print.ts';
import { renderPlan } from './render/plan.ts';
import { truncate } from './render/table.ts';

const FIRST_MENTION_MS = 400;
const LOG_EVERY_MS = 10_000;
const MOST_TROUBLES = 10;
const CLEAR_LINE = '\r\x1b[K';

/** Shows a command's progress as it goes: one live line on a terminal, an occasional one elsewhere. */
export async function showingProgress<Result>(
  work: (options: { onProgress: (progress: Progress) => void }) => Promise<Result>,
  stream: NodeJS.WriteStream = process.stdout,
): Promise<Result> {
  let isLive = false;
  let loggedAt = 0;
  let loggedDoing = '';
  const print = (line: string): void => write(stream, `${line}\n`);
  const clear = (): void => {
    if (isLive) write(stream, CLEAR_LINE);
    isLive = false;
  };
  const onProgress = (progress: Progress): void => {
    clear();
    if ('note' in progress) print(paint.dim(plainText(progress.note)));
    if ('plan' in progress) print(renderPlan(progress.plan));
    if (!('pending' in progress)) return;
    const { isTTY, columns } = stream;
    const shown = progress.pending.filter(
      ({ doing, forMs }) => forMs >= (doing === 'starting' && !isTTY ? 2000 : FIRST_MENTION_MS),
    );
    if (shown.length === 0) return;
    const line = `waiting for ${listSome(shown.map(describePending), 4)}`;
    if (isTTY) {
      write(stream, paint.dim(truncate(line, (columns || 80) - 1)));
      isLive = true;
    } else if (
      Date.now() - loggedAt >= LOG_EVERY_MS ||
      (shown[0]?.doing === 'on trial' && loggedDoing !== 'on trial')
    ) {
      print(line);
      loggedAt = Date.now();
      loggedDoing = shown[0]?.doing ?? '';
    }
  };
  return work({ onProgress }).finally(clear);
}

/** Names each trouble on stderr and sets the exit code. True if the command is over and there was none. */
export function reportOutcome(outcome: Outcome, advice = '', stream: NodeJS.WriteStream = process.stdout): boolean {
  const { troubles, waitsFor } = outcome;
  for (const line of describeUnhandled(outcome)) write(stream, `${line}\n`);
  for (const [index, { label, text, output }] of troubles.slice(0, MOST_TROUBLES).entries()) {
    const isRepeat = index > 0 && output.join() === troubles[index - 1]?.output.join();
    warn(
      [text, ...(isRepeat ? [] : output.filter((line) => line.trim()).map((line) => `  | ${line}`))].join('\n'),
      `${label}:`,
    );
  }
  const others = troubles.slice(MOST_TROUBLES).map(({ label }) => label);
  if (others.length > 0) warn(listSome(others, 50), 'also:');
  for (const note of notesOnOutcome(outcome)) warn(note, 'note:');
  if (troubles.length === 0) return waitsFor === undefined;
  if (advice) write(process.stderr, `${advice}\n`);
  process.exitCode = EXIT.failed;
  return false;
}
