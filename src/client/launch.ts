import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { version } from '../../package.json';
import { onLines } from '../control/lines.ts';
import { type BootReply, NODE_FLAGS, type Results } from '../control/protocol.ts';
import type { Boot } from '../control/requests.ts';
import { Failure } from '../core/failure.ts';
import type { Environment } from '../core/spec.ts';
import { MARK_VARIABLE, NO_RUN } from '../os/mark-variable.ts';
import { type ProcessId, readLiving } from '../os/procfs.ts';
import type { Setup } from '../store/setup.ts';
import { assertLinux, type Client, unlessItLeft } from './client.ts';
import { PROGRAM_DIR } from './setup.ts';

/**
 * Starts a supervisor in the background, and resolves once it listens; null if another has the
 * config. Node starts while `prepare` reads the config.
 */
export async function launchDetached(
  env: Environment,
  prepare: () => Promise<Boot>,
): Promise<{ pid: number; adopted: number } | null> {
  assertLinux();
  // Not execa, which takes longer to load than this whole command should.
  const { spawn } = await import('node:child_process');
  const { NODE_OPTIONS: _meantForWorkers, ...ownEnv } = env;
  const child = spawn(process.execPath, [...NODE_FLAGS, join(PROGRAM_DIR, 'detached.cjs')], {
    detached: true,
    cwd: '/',
    env: { ...ownEnv, [MARK_VARIABLE]: NO_RUN },
    stdio: ['pipe', 'pipe', 'pipe'],
  });
  let complaint = '';
  child.stderr.on('data', (chunk) => {
    complaint += chunk;
  });
  const replied = new Promise<BootReply>((resolve) => {
    onLines(child.stdout, (line) => resolve(JSON.parse(line)));
    const died = (): void =>
      resolve({
        kind: 'error',
        message: `the supervisor died as it started. ${/^\w*Error.*/m.exec(complaint)?.[0] ?? ''}`,
        exitCode: 1,
      });
    once(child, 'close').then(died, died);
  });
  child.stdin.on('error', () => {});
  try {
    child.stdin.end(JSON.stringify(await prepare()));
    const reply = await replied;
    if (reply.kind === 'error') throw new Failure(reply.message, reply.exitCode);
    return reply.kind === 'up' ? reply : null;
  } finally {
    for (const stream of [child.stdin, child.stdout, child.stderr]) stream.destroy();
    child.unref();
  }
}

const RETRY_PAUSE_MS = 25;
const MOST_RETRY_MS = 30_000;

/** Repeats a step until it gives a result. Between two supervisors there is a moment with a lock but no answer. */
export async function untilSettled<Result>(
  attempt: (waitedMs: number) => Promise<Result | undefined>,
): Promise<Result> {
  for (let waitedMs = 0; waitedMs < MOST_RETRY_MS; waitedMs += RETRY_PAUSE_MS) {
    const result = await attempt(waitedMs);
    if (result !== undefined) return result;
    await sleep(RETRY_PAUSE_MS);
  }
  throw new Failure(
    'a supervisor holds the lock but does not answer. "tsup-ervisor watchdog" replaces it, and leaves the workers running.',
  );
}

export async function untilGone(id: ProcessId | null): Promise<void> {
  for (let pauseMs = 1; id && readLiving(id); pauseMs = Math.min(50, pauseMs + 1)) await sleep(pauseMs);
}

/** The supervisor or, if there is none, an attendant that takes the lock and what has survived for this one command. */
export function reachOrAttend(client: Client, prepare: () => Promise<Setup>): Promise<Results['ping']> {
  const { location } = client;
  return untilSettled(async (waitedMs) => {
    const running = await (waitedMs > 0 ? client.reach() : client.ping());
    if (running) return running;
    const boot = async (): Promise<Boot> => ({ mode: 'attend', location, setup: await prepare() });
    const launched = await launchDetached(process.env as Environment, boot);
    return launched ? { pid: launched.pid, role: 'attending' as const } : undefined;
  });
}

/** Turns an attendant into a full supervisor. Undefined if it has left, or another start came first. */
export async function activate(client: Client, boot: Boot): Promise<true | undefined> {
  const answer = await client.call('supervise', { boot: { version, value: boot } }).catch(unlessItLeft);
  return answer?.activated || undefined;
}
