import type { EventName } from './spec.ts';

/** A file or folder that cannot be written. `text` has the file and the cause. */
export interface DiskTrouble {
  readonly path: string;
  readonly text: string;
}

/** `path` is the one that was reported, and `seenAt` when any write was last known to fail. */
export type DiskIncident = { readonly path: string; readonly seenAt: number } | null;

export interface DiskVerdict {
  readonly incident: DiskIncident;
  readonly alert?: { readonly event: EventName; readonly summary: string };
}

/** A disk that hovers around full is one incident. */
const WELL_FOR_MS = 5000;

/** One alert however many files fail, and one recovery when all can be written again. */
export function judgeDisk(incident: DiskIncident, [trouble]: readonly DiskTrouble[], now: number): DiskVerdict {
  if (trouble && incident) return { incident: { ...incident, seenAt: now } };
  if (trouble) {
    const { path, text } = trouble;
    return {
      incident: { path, seenAt: now },
      alert: { event: 'disk_failing', summary: text },
    };
  }
  if (!incident || now - incident.seenAt < WELL_FOR_MS) return { incident };
  return { incident: null, alert: { event: 'recovered', summary: `${incident.path} can be written again` } };
}
