import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseAddress } from '../../core/address.ts';
import { messageOf } from '../../core/failure.ts';
import { forInstance, type Health, type Probe, type Readiness } from '../../core/spec.ts';
import { formatDuration } from '../../core/units.ts';
import { monotonicMs, timerMs } from '../../os/clock.ts';
import { requestUrl } from '../http.ts';
import type { Output } from './output.ts';

/** The run that a check is about. */
export interface Subject {
  readonly index: number;
  readonly output: Output;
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
  if (ready.kind === 'log') {
    const pattern = new RegExp(ready.pattern, 'm');
    const listener = (lines: Buffer): void => void (pattern.test(lines.toString()) && subject.passed());
    subject.failed(`no output matched /${ready.pattern}/`);
    subject.output.listeners.add(listener);
    signal.addEventListener('abort', () => subject.output.listeners.delete(listener));
    return;
  }
  for (let pauseMs = 20; await pause(pauseMs, signal); pauseMs = Math.min(500, pauseMs * 2)) {
    const trouble = await probe(subject, ready, ready.timeoutMs, signal);
    if (signal.aborted) return;
    if (trouble === null) subject.passed();
    else subject.failed(trouble);
  }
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

async function checkSilence(subject: Subject, silenceMs: number, signal: AbortSignal): Promise<void> {
  const since = monotonicMs();
  const leftMs = (): number => Math.max(since, subject.output.lastAt) + silenceMs - monotonicMs();
  while (await pause(Math.min(leftMs(), 5000), signal)) {
    if (leftMs() <= 0) subject.failed(`no output for ${formatDuration(silenceMs)}`);
    else if (subject.output.lastAt > since) subject.passed();
  }
}

/** False once the check is called off. */
function pause(ms: number, signal: AbortSignal): Promise<boolean> {
  return sleep(timerMs(ms), true, { signal }).catch(() => false);
}

/** Why it failed, or null. */
function probe(subject: Subject, target: Probe, timeoutMs: number, signal: AbortSignal): Promise<string | null> {
  const filled = (text: string): string => forInstance(text, subject.index);
  switch (target.kind) {
    case 'port':
      return probePort(filled(target.address), timerMs(timeoutMs)).catch(messageOf);
    case 'http':
      return requestUrl(filled(target.url), timerMs(timeoutMs)).catch(messageOf);
    case 'command':
      return subject.runCommand(target.argv.map(filled), timeoutMs, signal);
  }
}

function probePort(address: string, timeout: number): Promise<string | null> {
  return new Promise((resolve) => {
    const socket = connect({ port: 0, ...parseAddress(address), timeout });
    const end = (trouble: string | null): void => {
      socket.destroy();
      resolve(trouble);
    };
    socket.on('connect', () => end(null));
    socket.on('timeout', () => end(`port ${address} did not answer in time`));
    socket.on('error', () => end(`port ${address} is not open`));
  });
}
