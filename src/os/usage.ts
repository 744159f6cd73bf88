import pidusage from 'pidusage';
import { sparingNodeChildren } from './children.ts';
import { PAGE_BYTES } from './memory.ts';
import { type ProcessId, readStat, TICK_MS } from './procfs.ts';

export interface Usage extends ProcessId {
  readonly parent: number;
  readonly residentBytes: number;
  readonly ownMs: number;
  /** The CPU time of the children that it has waited for. */
  readonly childrenMs: number;
}

let lastCall: Promise<unknown> = Promise.resolve();

/**
 * The resident size of each process that is still there. pidusage holds a descriptor a pid until `maxage`, so this is
 * for main processes only. Calls take turns, as two at once would leak descriptors, and so would its `clear()`.
 */
export async function readMainSizes(pids: number[]): Promise<Map<number, number>> {
  if (pids.length === 0) return new Map();
  // Its first call spawns getconf.
  const call = lastCall
    .then(() => sparingNodeChildren(() => pidusage(pids, { maxage: 3000 })))
    .catch(() => ({}) as Record<string, undefined>);
  lastCall = call;
  return new Map(Object.values(await call).flatMap((usage) => (usage ? [[usage.pid, usage.memory]] : [])));
}

/** Null once the process is gone. It holds no descriptor, and unlike pidusage it tells of children that have ended. */
export function readUsage({ pid, startTime }: ProcessId): Usage | null {
  const fields = readStat(pid);
  if (!fields || Number(fields[19]) !== startTime) return null;
  const sumMs = (first: number): number => (Number(fields[first]) + Number(fields[first + 1])) * TICK_MS;
  const residentBytes = Number(fields[21]) * PAGE_BYTES;
  return { pid, startTime, parent: Number(fields[1]), residentBytes, ownMs: sumMs(11), childrenMs: sumMs(13) };
}
