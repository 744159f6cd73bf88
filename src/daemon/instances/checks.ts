import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { destinationOf } from '../../core/destination.ts';
import { forInstance, type Health, type Probe, type Readiness } from '../../core/spec.ts';
import { formatDuration } from '../../core/units.ts';
import { monotonicMs, timerMs } from '../../os/clock.ts';
import { LineMatcher } from './line-matcher.ts';
import { probeNetwork } from './network-probe.ts';
import type { Output } from './output.ts';
import type { RunSockets } from './run-sockets.ts';

/** A server may never answer a request that came while it was starting, so a later one does not wait for that. */
const FIRST_PATIENCE_MS = 2000;

/** The run that a check is about. */
export interface Subject {
  readonly index: number;
  readonly output: Output;
  readonly sockets: RunSockets;
  /** Resolves to why the command failed, or null. */
  runCommand(argv: readonly string[], timeoutMs: number, signal: AbortSignal): Promise<string | null>;
  passed(): void;
  failed(cause: string): void;
}

/** Tries until the check passes. The life cycle gives up on it, not this. */
export async function awaitReadiness(
  subject: Subject,
  ready: Exclude<Readiness, { kind: 'after' | 'exit' }>,
  signal: AbortSignal,
): Promise<void> {
  if (ready.kind === 'log') return awaitLine(subject, ready.pattern, signal);
  let patienceMs = FIRST_PATIENCE_MS;
  for (let pauseMs = 20; await pause(pauseMs, signal); pauseMs = Math.min(500, pauseMs * 2)) {
    const judged = probe(subject, ready, ready.timeoutMs, signal).then((trouble) => {
      if (signal.aborted) return;
      if (trouble === null) subject.passed();
      else subject.failed(trouble);
    });
    const isOverdue = await (ready.kind === 'http' ? Promise.race([judged, sleep(timerMs(patienceMs), true)]) : judged);
    if (!isOverdue || signal.aborted) continue;
    subject.failed('no answer in time');
    patienceMs *= 2;
  }
}

function awaitLine({ output, passed, failed }: Subject, pattern: string, signal: AbortSignal): void {
  const cause = `no output matched /${pattern}/`;
  const matcher = new LineMatcher(pattern, {
    matched: passed,
    tookTooLong: () => failed(`${cause}, which took too long on some lines; simplify it`),
  });
  failed(cause);
  output.listeners.add(matcher.take);
  signal.addEventListener('abort', () => {
    output.listeners.delete(matcher.take);
    matcher.close();
  });
  // An adopted run may have printed it just now.
  matcher.take(output.latestBytes(), 'stdout');
}

/** The first check comes within `firstMs`, as a deploy waits for it. */
export async function checkHealth(
  subject: Subject,
  health: Health,
  firstMs: number,
  signal: AbortSignal,
): Promise<void> {
  if (health.kind === 'silence') return checkSilence(subject, health.silenceMs, signal);
  for (
    let failures = 0, pauseMs = Math.min(firstMs, health.everyMs);
    await pause(pauseMs, signal);
    pauseMs = health.everyMs
  ) {
    const trouble = await probe(subject, health, health.timeoutMs, signal);
    if (signal.aborted) return;
    failures = trouble === null ? 0 : failures + 1;
    if (trouble === null) subject.passed();
    else if (failures >= health.failures) subject.failed(trouble);
  }
}

const LONGEST_SILENCE_PAUSE_MS = 5000;
/** A timer that is this late shows that the supervisor was frozen. */
const FROZEN_MS = 500;

async function checkSilence(subject: Subject, silenceMs: number, signal: AbortSignal): Promise<void> {
  const since = monotonicMs();
  let excusedUntil = since;
  const leftMs = (): number => Math.max(excusedUntil, subject.output.lastAt) + silenceMs - monotonicMs();
  for (;;) {
    const pauseMs = Math.max(0, Math.min(leftMs(), LONGEST_SILENCE_PAUSE_MS));
    const dueAt = monotonicMs() + pauseMs;
    if (!(await pause(pauseMs, signal))) return;
    // While we were frozen, its output was not read, and it may have been frozen too.
    if (monotonicMs() - dueAt > FROZEN_MS) excusedUntil = monotonicMs();
    // Timers come before reads.
    await setImmediate();
    if (signal.aborted) return;
    if (leftMs() <= 0) subject.failed(`no output for ${formatDuration(silenceMs)}`);
    else if (subject.output.lastAt > since) subject.passed();
  }
}

/** False once the check is called off. */
function pause(ms: number, signal: AbortSignal): Promise<boolean> {
  return sleep(timerMs(ms), true, { signal }).catch(() => false);
}

/** Why it failed, or null. */
async function probe(subject: Subject, target: Probe, timeoutMs: number, signal: AbortSignal): Promise<string | null> {
  const { index, sockets } = subject;
  if (target.kind === 'command')
    return subject.runCommand(
      target.argv.map((word) => forInstance(word, index)),
      timeoutMs,
      signal,
    );
  const destination = destinationOf(target, index);
  if (!destination) return `the address is not valid for instance ${index}`;
  return probeNetwork(destination, target.external ? null : sockets, timerMs(timeoutMs), signal);
}
