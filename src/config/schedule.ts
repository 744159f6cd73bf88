import { Cron } from 'croner';
import type { NextSlot } from '../core/schedule.ts';

/** Throws on a bad schedule or time zone. Croner's own timer is not used: it repeats slots when the clock steps back. */
export function compileSchedule(schedule: string, timezone: string | null): NextSlot {
  const fields = schedule.trim().split(/\s+/);
  if (!schedule.startsWith('@') && fields.length !== 5 && fields.length !== 6)
    throw new Error(`it has ${fields.length} fields, not five (or six, with seconds first)`);
  const cron = new Cron(schedule.trim(), {
    // As in cron, `30 1,13 * * *` runs once through a change of daylight saving, and `*/30 * * * *` keeps its rhythm.
    fixedTimeRule: 'no-wildcard',
    // As in cron, either day field may match, unless one begins with a star: then both must.
    domAndDow: [fields.at(-3), fields.at(-1)].some((field) => field?.startsWith('*')),
    ...(timezone !== null && { timezone }),
  });
  return (afterMs) => cron.nextRun(new Date(afterMs))?.getTime() ?? null;
}
