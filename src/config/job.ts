import { messageOf } from '../core/failure.ts';
import type { JobSpec, Timing } from '../core/spec.ts';
import { didYouMean } from './nearest.ts';
import type { Report } from './problems.ts';
import { compileSchedule } from './schedule.ts';
import type { Settings } from './schema.ts';
import type { Scope } from './scope.ts';
import { digest } from './source.ts';

export function resolveJob(name: string, settings: Settings, scope: Scope, report: Report): JobSpec {
  const schedule = settings.schedule ?? null;
  const timezone = checkTimezone(settings.timezone, report) ?? scope.timezone;
  if (schedule !== null) checkSchedule(schedule, timezone, 'schedule', report);
  if (settings.one_host && scope.redisUrl === null) report(['one_host'], 'this needs "redis" at the top level');
  if (settings.one_host && settings.overlap === 'allow') report(['overlap'], '"allow" contradicts "one_host"');
  return {
    schedule,
    timezone,
    overlap: settings.overlap ?? 'skip',
    timeoutMs: settings.timeout ?? null,
    catchUp: settings.catch_up ?? false,
    oneHost: settings.one_host === true ? lockName(name, settings) : settings.one_host || null,
  };
}

export function resolveRestartAt(
  { restart_at: given = [], timezone: own }: Settings,
  scope: Scope,
  report: Report,
): Timing[] {
  const timezone = checkTimezone(own, report) ?? scope.timezone;
  const schedules = given.length === 1 && /^(none|never)$/i.test(given[0] ?? '') ? [] : given;
  for (const schedule of schedules) checkSchedule(schedule, timezone, 'restart_at', report);
  return schedules.map((schedule) => ({ schedule, timezone }));
}

/** From the command as it was written: its absolute paths differ from host to host. */
function lockName(name: string, { command, script, args, schedule }: Settings): string {
  return `${name}-${digest(JSON.stringify([command, script, args, schedule]))}`;
}

/** Checks are slow, and `defaults` may give one value to thousands of jobs. Null where all is well. */
const complaints = new Map<string, string | null>();

function complaintAbout(key: string, check: () => string | null): string | null {
  if (!complaints.has(key)) complaints.set(key, check());
  return complaints.get(key) ?? null;
}

/** The time zone, if it is one. */
export function checkTimezone(timezone: string | undefined, report: Report): string | null {
  if (timezone === undefined) return null;
  const complaint = complaintAbout(JSON.stringify(timezone), () => {
    try {
      new Intl.DateTimeFormat('en', { timeZone: timezone });
      return null;
    } catch {
      return `unknown time zone "${timezone}".${didYouMean(timezone, Intl.supportedValuesOf('timeZone'))}`;
    }
  });
  if (complaint !== null) report(['timezone'], complaint);
  return complaint === null ? timezone : null;
}

function checkSchedule(schedule: string, timezone: string | null, key: string, report: Report): void {
  const cause = complaintAbout(JSON.stringify([schedule, timezone]), () => {
    if (/^\d\d?:\d\d$/.test(schedule))
      return `write it as cron does: "${schedule.split(':').map(Number).reverse().join(' ')} * * *"`;
    if (schedule === '@reboot') return 'for that, use a worker with "restart: never"';
    try {
      return compileSchedule(schedule, timezone)(Date.now()) === null ? 'no such date ever comes' : null;
    } catch (error) {
      return messageOf(error).replace(/^CronPattern: /, '');
    }
  });
  if (cause !== null) report([key], `"${schedule}" can never run: ${cause}`);
}
