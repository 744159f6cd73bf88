import { attempt } from './failure.ts';

/** How often a supervisor reports to Redis. */
export const HOST_REPORT_MS = 5000;
/** Three reports may be missed, as in a failover of Redis. */
export const HOST_LOST_MS = 4 * HOST_REPORT_MS;

/** All that a supervisor publishes about itself. It has names and paths, and no text that a process or a variable gave. */
export interface HostReport {
  readonly host: string;
  readonly project: string;
  readonly releases: readonly string[];
  readonly version: string;
  /** The first of the workers and jobs that are failing. */
  readonly failing: readonly string[];
  readonly failing_count: number;
  readonly paused: boolean;
}

/** A report as Redis holds it. */
export interface HostEntry {
  readonly id: string;
  readonly json: string;
  /** By Redis's clock, in Unix milliseconds. */
  readonly seenAtMs: number;
  readonly silentMs: number;
  readonly isStopped: boolean;
}

/** The public JSON of `hosts`. */
export interface HostStatus extends HostReport {
  readonly id: string;
  readonly state: 'running' | 'paused' | 'failing' | 'lost' | 'stopped';
  readonly last_seen: string | null;
  readonly silent_ms: number;
}

export function needsAttention({ state }: HostStatus): boolean {
  return state === 'lost' || state === 'failing';
}

/** By host and project. */
export function listHosts(entries: readonly HostEntry[]): HostStatus[] {
  const placeOf = ({ host, project, id }: HostStatus): string => `${host}\0${project}\0${id}`;
  return entries.map(hostStatusOf).sort((a, b) => (placeOf(a) < placeOf(b) ? -1 : 1));
}

/** Anyone who can write to Redis may have written the entry, so no part of it is trusted. One that is unreadable is lost. */
function hostStatusOf({ id, json, seenAtMs, silentMs, isStopped }: HostEntry): HostStatus {
  // Nothing is wanted of a supervisor that was stopped, so nothing there is failing.
  const fields: Partial<Record<keyof HostReport, unknown>> = {
    ...attempt(() => JSON.parse(json)),
    ...(isStopped && { failing: [], failing_count: 0 }),
  };
  const text = (value: unknown): string => (typeof value === 'string' ? value : '');
  const texts = (value: unknown): string[] => (Array.isArray(value) ? value.map(text) : []);
  const failing = texts(fields.failing);
  const failingCount = Math.max(
    failing.length,
    Number.isSafeInteger(fields.failing_count) ? Number(fields.failing_count) : 0,
  );
  const isHeard = silentMs < HOST_LOST_MS && text(fields.host) !== '';
  return {
    id,
    host: text(fields.host) || id,
    project: text(fields.project),
    state: isStopped
      ? 'stopped'
      : !isHeard
        ? 'lost'
        : failingCount > 0
          ? 'failing'
          : fields.paused === true
            ? 'paused'
            : 'running',
    releases: texts(fields.releases),
    version: text(fields.version),
    failing,
    failing_count: failingCount,
    paused: fields.paused === true,
    last_seen: new Date(seenAtMs).toJSON(),
    silent_ms: silentMs,
  };
}
