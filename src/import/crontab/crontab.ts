import { existsSync } from 'node:fs';
import { findAccount } from '../../config/accounts.ts';
import { checkTimezone } from '../../config/job.ts';
import { compileSchedule } from '../../config/schedule.ts';
import { messageOf } from '../../core/failure.ts';
import { commandOf, shellCommand } from '../command.ts';
import { type Draft, type DraftSettings, type Entry, importEach, type Note } from '../draft.ts';
import { failureAt, type Input, type Place } from '../input.ts';
import { isCutShort, nameOf, splitFlock, splitFolder, splitPercent, withInput } from './command.ts';
import { type CronLine, readLines } from './lines.ts';

const DEFAULT_SHELL = '/bin/sh';
const FOR_CRON_ITSELF = /^(?:MAILTO|MAILFROM|CONTENT_TYPE|CONTENT_TRANSFER_ENCODING|RANDOM_DELAY)$/;
const OUR_WATCHDOG = /tsup-ervisor.*\swatchdog\b/;
const LARAVEL_SCHEDULER = /\bartisan\b.*\sschedule:run\b/;

export function importCrontab(input: Input, isSystem: boolean | undefined): Draft {
  const notes: string[] = [];
  const all = readLines(input, isSystem, (note) => notes.push(note));
  const lines = all.filter(({ command }) => !OUR_WATCHDOG.test(command));
  if (lines.length < all.length) notes.push('The watchdog line is left out: it belongs in the crontab.');
  if (lines.length === 0) return { entries: [], notes };

  const ignored = new Set(
    lines.flatMap(({ variables }) => Object.keys(variables).filter((name) => FOR_CRON_ITSELF.test(name))),
  );
  if (ignored.size > 0) notes.push(`${[...ignored].join(', ')}: left out; "on_event" can report job_failed`);
  notes.push(
    'Output goes to "logs", not to mail. Jobs of the supervisor\'s own user inherit its variables, not only the few that cron sets.',
    'Remove the imported lines from the crontab as you start, or each job runs twice.',
  );

  const counts = new Map<string, number>();
  const entries = importEach(input, lines, (line) => {
    const entry = importLine(line, (lock) => all.some((other) => other !== line && other.command.includes(lock)));
    const count = (counts.get(entry.name) ?? 0) + 1;
    counts.set(entry.name, count);
    return [count > 1 ? { ...entry, name: `${entry.name}-${count}` } : entry];
  }).flat();
  return { entries, notes };
}

function importLine(cron: CronLine, isShared: (lock: string) => boolean): Entry {
  const { place, user, variables } = cron;
  const notes: string[] = [];
  const note: Note = (message) => notes.push(message);
  const { line: whole, input } = splitPercent(cron.command);
  if (input.length > 0) {
    if (isCutShort(whole)) throw failureAt(place, 'cron ends the command at the first %; write a plain one as \\%');
    note('%: as in cron, it ends the command, and the rest is its input');
  }
  if (cron.command.includes('\\\\')) note("\\\\: became one backslash, as in Debian's cron; other crons keep both");
  const { folder, line: locked } = splitFolder(whole);

  const shell = variables.SHELL || DEFAULT_SHELL;
  const isReboot = cron.schedule === '@reboot';
  const flock = isReboot ? undefined : splitFlock(locked, shell);
  const inner = flock && !isShared(flock.lock) ? flock.inner : undefined;
  if (flock && inner !== undefined) note(`flock: became "overlap: skip", so ${flock.lock} is no longer locked`);
  const line = inner ?? locked;
  const checked = shellCommand(line, place);

  const settings: DraftSettings = {
    command:
      input.length > 0
        ? withInput(line, input, shell)
        : shell === DEFAULT_SHELL
          ? checked
          : commandOf([shell, '-c', line]),
    ...(isReboot ? { restart: 'never' } : { ...timing(cron, note), overlap: flock ? 'skip' : 'allow' }),
    cwd: folder ?? (variables.HOME || homeOf(user)),
    user,
    env: Object.fromEntries(
      Object.entries(variables).filter(([name]) => !FOR_CRON_ITSELF.test(name) && name !== 'CRON_TZ'),
    ),
    // Cron lets a job leave work in the background, as Laravel's scheduler does.
    leave_children: 'true',
    // A signal would end it between two tasks, and those that were still to come would lose their turn.
    ...(LARAVEL_SCHEDULER.test(line) && { stop_signal: 'none', stop_timeout: '2h' }),
  };
  if (isReboot) note('@reboot: runs each time the supervisor starts; "restart: always" would keep it running');
  return { name: nameOf(line), section: isReboot ? 'workers' : 'jobs', place, settings, notes };
}

function timing({ schedule, place, variables }: CronLine, note: Note): DraftSettings {
  const timezone = checkTimezone(variables.CRON_TZ || undefined, (_, message) => {
    throw failureAt(place, `CRON_TZ: ${message}`);
  });
  if (timezone !== null) note('CRON_TZ: became "timezone"; if your cron ignored it, as Debian\'s does, remove that');
  return { schedule: importSchedule(schedule, place, note), timezone: timezone ?? undefined };
}

function homeOf(user: string | undefined): string {
  if (user === undefined) return '~';
  const home = findAccount(user)?.home;
  return home !== undefined && existsSync(home) ? home : '/';
}

const FIELDS = [
  { first: 0, size: 60 },
  { first: 0, size: 24 },
  { first: 1, size: 31 },
  { first: 1, size: 12 },
  { first: 0, size: 7 },
];
const FULL_NAME =
  /\b(?:(?:sun|mon|tues|wednes|thurs|fri|satur)day|january|february|march|april|june|july|august|september|october|november|december)\b/gi;

/** Our schedule for the same moments. Undefined if they never come, which is how people switch a line off. */
function importSchedule(given: string, place: Place, note: Note): string | undefined {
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
    (given[index] ?? '')
      .replace(FULL_NAME, (name) => name.slice(0, 3))
      .replace(/(\w*)~(\w*)(\/\d+)?/g, (whole, from: string, to: string, step?: string) => {
        const fixed = `${from || first}${step ? `-${to || first + size - 1}${step}` : ''}`;
        note(`${whole}: cron picks a value at random; here it is always ${fixed}`);
        return fixed;
      })
      .replace(/(\*|\d+-\d+)\/(\d+)/g, (whole, range: string, step: string) => {
        if (Number(step) <= size) return whole;
        const only = range === '*' ? first : Number.parseInt(range, 10);
        note(`${whole}: a step does not carry over into the next hour, day or month, so in cron this means ${only}`);
        return String(only);
      }),
  );
  return fields.join(' ');
}
