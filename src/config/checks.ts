import type { Health, Probe, Readiness } from '../core/spec.ts';
import { variablesNamedIn } from '../core/text.ts';
import { quoteAll, type Report } from './problems.ts';
import type { Settings } from './schema.ts';
import { toArgv } from './scope.ts';

export const READY_KINDS = ['after', 'exit', 'notify', 'log', 'port', 'http', 'command'];
export const HEALTH_KINDS = ['port', 'http', 'command', 'silence'];
export const READY_TIMEOUT_MS = 60_000;

export function resolveReady({ ready = {} }: Settings, listens: boolean, report: Report): Readiness {
  if (READY_KINDS.filter((kind) => kind in ready).length > 1)
    report(['ready'], `give only one of ${quoteAll(READY_KINDS)}`);
  // A migration may take hours, and must not be cut short unless that was asked for.
  if (ready.exit) return { kind: 'exit', timeoutMs: ready.timeout ?? null };
  const timeoutMs = ready.timeout ?? READY_TIMEOUT_MS;
  if (ready.notify) return { kind: 'notify', timeoutMs };
  if (ready.log !== undefined) return { kind: 'log', pattern: ready.log, timeoutMs };
  const probe = probeOf(ready, 'ready', report);
  if (probe) return { ...probe, timeoutMs };
  if (listens && ready.after === undefined) return { kind: 'accepting', timeoutMs };
  return { kind: 'after', afterMs: ready.after ?? 1000 };
}

export function resolveHealth({ health }: Settings, report: Report): Health | null {
  if (health === undefined) return null;
  if (HEALTH_KINDS.filter((kind) => kind in health).length !== 1)
    report(['health'], `give one of ${quoteAll(HEALTH_KINDS)}`);
  const timing = { everyMs: health.every ?? 10_000, timeoutMs: health.timeout ?? 5000, failures: health.failures ?? 3 };
  const check =
    health.silence === undefined
      ? probeOf(health, 'health', report)
      : ({ kind: 'silence', silenceMs: health.silence } as const);
  return check && { ...check, ...timing };
}

/** From the settings as they were written, before any variable is filled in. */
export function variablesOfChecks({ ready, health, instances }: Record<string, unknown> = {}): string[] {
  return variablesNamedIn(JSON.stringify([ready, health, instances])).filter((name) => !name.startsWith('WORKER_'));
}

function probeOf(
  given: { port?: string; http?: string; command?: string | string[]; external?: boolean },
  key: string,
  report: Report,
): Probe | null {
  const external = given.external ? ({ external: true } as const) : {};
  if (given.port !== undefined) return { kind: 'port', address: given.port, ...external };
  if (given.http !== undefined) return { kind: 'http', url: given.http, ...external };
  if (given.command !== undefined) return { kind: 'command', argv: toArgv(given.command, report, [key, 'command']) };
  return null;
}
