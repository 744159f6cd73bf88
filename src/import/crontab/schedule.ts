import { compileSchedule } from '../../config/schedule.ts';
import { messageOf } from '../../core/failure.ts';
import type { Note } from '../draft.ts';
import { failureAt, type Place } from '../input.ts';

const FIELDS = [
  { first: 0, size: 60 },
  { first: 0, size: 24 },
  { first: 1, size: 31 },
  { first: 1, size: 12 },
  { first: 0, size: 7 },
];

/** Our schedule for the same moments. Undefined if they never come, which is how people switch a line off. */
export function importSchedule(given: string, place: Place, note: Note): string | undefined {
  const schedule = given.startsWith('@') ? given : translate(given.split(/\s+/), note);
  try {
    if (compileSchedule(schedule, null)(Date.now()) !== null) return schedule;
  } catch (error) {
    throw failureAt(place, `"${given}" is not a schedule: ${messageOf(error).replace(/^CronPattern: /, '')}`);
  }
  note(`"${given}" never comes, so the job has no schedule; "run" starts it`);
  return undefined;
}

function translate(given: readonly string[], note: Note): string {
  const fields = FIELDS.map(({ first, size }, index) =>
    (given[index] ?? '').replace(/(\*|\d+-\d+)\/(\d+)/g, (whole, range: string, step: string) => {
      if (Number(step) <= size) return whole;
      const only = range === '*' ? first : Number.parseInt(range, 10);
      note(`${whole}: a step does not carry over into the next hour, day or month, so in cron this means ${only}`);
      return String(only);
    }),
  );
  return fields.join(' ');
}
