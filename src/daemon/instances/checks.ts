import { once } from 'node:events';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { destinationOf } from '../../core/destination.ts';
import { addressesOf, checkedListener } from '../../core/listen.ts';
import { forInstance, type Health, mostInstances, type Probe, type Readiness } from '../../core/spec.ts';
import { formatDuration } from '../../core/units.ts';
import { monotonicMs, timerMs } from '../../os/clock.ts';
import { awaitAccepting, probeAccepting, type Server } from './accept-probe.ts';
import { LineMatcher } from './line-matcher.ts';
import { probeNetwork } from './network-probe.ts';
import type { Output } from './output.ts';

/** A server may never answer a request that came while it was starting, so a later one does not wait for that. */
const FIRST_PATIENCE_MS = 2000;

/** The run that a check is about. */
export interface Subject extends Server {
  readonly output: Output;
  /** Resolves to why the command failed, or null. */
  runCommand(argv: readonly string[], timeoutMs: number, signal: AbortSignal): Promise<string | null>;
  passed(): void;
}

type ReadyCheck = Exclude<Readiness, { kind: 'after' | 'exit' | 'accepting' }>;

/** Tries until the check passes and, with `listen`, the run accepts connections. The life cycle gives up on it, not this. */
export async function awaitReadiness(
  subject: Subject,
  ready: Exclude<Readiness, { kind: 'after' | 'exit' }>,
  signal: AbortSignal,
): Promise<void> {
  const { spec, index, sockets } = subject;
  const position = ready.kind === 'port' || ready.kind === 'http' ? checkedListener(spec, ready, index) : -1;
  // Until then, the check would only keep the other instances busy.
  if (position >= 0) await awaitAccepting(subject, signal, () => sockets.privateAddress(position) !== null);
  if (ready.kind !== 'accepting' && !signal.aborted) await awaitCheck(subject, ready, signal);
  if (!signal.aborted) subject.notices?.openGate();
  if (spec.listen.length > 0) await awaitAccepting(subject, signal, () => false);
  if (!signal.aborted) subject.passed();
}

/** Resolves when it passes, or is called off. */
function awaitCheck(subject: Subject, ready: ReadyCheck, signal: AbortSignal): Promise<unknown> {
  const over = new AbortController();
  const done = once(over.signal, 'abort');
  const checking = { ...subject, passed: () => over.abort() };
  signal.addEventListener('abort', checking.passed);
  if (ready.kind === 'log') awaitLine(checking, ready.pattern, over.signal);
  else if (ready.kind === 'notify') awaitNotice(checking, over.signal);
  else void awaitProbe(checking, ready, over.signal);
  return done;
}

function awaitNotice({ notices, passed, failed }: Subject, signal: AbortSignal): void {
  const look = (): void => void (notices?.isReady && passed());
  failed("it sent no READY=1 to $NOTIFY_SOCKET, and no process.send('ready')");
  notices?.listeners.add(look);
  signal.addEventListener('abort', () => notices?.listeners.delete(look));
  look();
}

async function awaitProbe(subject: Subject, ready: Probe & { timeoutMs: number }, signal: AbortSignal): Promise<void> {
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
  const { spec, index, sockets } = subject;
  if (target.kind === 'command')
    return subject.runCommand(
      target.argv.map((word) => forInstance(word, index)),
      timeoutMs,
      signal,
    );
  const destination = destinationOf(target, index);
  if (!destination) return `the address is not valid for instance ${index}`;
  const position = checkedListener(spec, target, index);
  const own = position < 0 ? null : sockets.privateAddress(position);
  if (position >= 0 && !own && target.kind === 'port')
    return probeAccepting(addressesOf(spec, index)[position] ?? '', sockets, timerMs(timeoutMs), signal);
  // In a deploy, each instance may have a successor beside it.
  const sharers = position < 0 || own ? 1 : 2 * mostInstances(spec);
  const run = target.external ? null : sockets;
  return probeNetwork({ ...destination, ...own }, run, timerMs(timeoutMs), signal, sharers);
}
