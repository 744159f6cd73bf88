import { READY_TIMEOUT_MS } from '../../config/checks.ts';
import { compileSchedule } from '../../config/schedule.ts';
import { attempt } from '../../core/failure.ts';
import { parseDuration } from '../../core/units.ts';
import type { DraftSettings } from '../draft.ts';
import { exactDuration, exactSize, parseBytes } from '../values.ts';
import type { AppKeys } from './app-keys.ts';
import type { Launch } from './launch.ts';

const LONGEST_BACKOFF_MS = 15_000;

/** What workers and jobs have alike: how they are stopped, and when. */
export function readStopping(keys: AppKeys): DraftSettings {
  const limitBytes = keys.parsed('max_memory_restart', 'a size such as 500M', parseBytes);
  if (limitBytes) keys.note('max_memory_restart: "memory_limit" counts the children too, not only the main process');
  const timeoutMs = keys.milliseconds('kill_timeout');
  return {
    memory_limit: limitBytes ? exactSize(limitBytes) : undefined,
    stop_signal: 'SIGINT',
    stop_timeout: timeoutMs ? exactDuration(timeoutMs) : undefined,
    leave_children: keys.flag('treekill') === false ? 'true' : undefined,
  };
}

export function readSchedule(keys: AppKeys): string | undefined {
  const schedule = keys.parsed('cron_restart', 'a cron schedule', (text) =>
    /^(?:0|false)$/.test(text) ? '' : attempt(() => compileSchedule(text, null)(Date.now())) ? text : undefined,
  );
  return schedule || undefined;
}

export function readReadiness(keys: AppKeys, { interpreter }: Launch, listens: boolean): DraftSettings {
  const uptimeMs = keys.parsed('min_uptime', 'a duration such as 10s', (text) =>
    parseDuration(/^\d+$/.test(text) ? `${text}ms` : text),
  );
  const uptime = uptimeMs ? exactDuration(uptimeMs) : undefined;
  const notifies = /(?:^|\/)node$/.test(interpreter) && keys.flag('wait_ready');
  if (!notifies && !listens) {
    if (uptime) keys.note('min_uptime: became "ready", which "start -d" and "restart" wait for');
    return { ready: { after: uptime } };
  }
  const timeoutMs = keys.milliseconds('listen_timeout') ?? 0;
  if (timeoutMs > 0)
    keys.note('listen_timeout: PM2 goes on after it; here a process that is not ready fails, after at least a minute');
  const timeout = timeoutMs > READY_TIMEOUT_MS ? exactDuration(timeoutMs) : undefined;
  return {
    min_uptime: uptime,
    ready: notifies && !timeout ? 'notify' : { notify: notifies ? 'true' : undefined, timeout },
  };
}

export function readRestarting(keys: AppKeys, schedule: string | undefined): DraftSettings {
  const autostart = keys.flag('autostart') === false ? 'false' : undefined;
  if (schedule)
    keys.note(
      `${keys.spelling('cron_restart')}: became "restart_at", which leaves it alone while it is stopped by hand or by "autostart"`,
    );
  return { autostart, restart: readRestart(keys), backoff: readBackoff(keys), restart_at: schedule };
}

/** Whether only its schedule ever starts it again, which makes it a job. */
export function runsOnlyBySchedule(keys: AppKeys): boolean {
  if (keys.flag('autorestart') === false) return true;
  // As a worker it would never start, since "restart_at" passes over one that is stopped.
  const waitsForSlot = stopCodes(keys).includes(0) && keys.flag('autostart') === false;
  if (waitsForSlot) keys.note('stop_exit_codes: a run that fails is not repeated until the next slot');
  return waitsForSlot;
}

function stopCodes(keys: AppKeys): number[] {
  return [keys.get('stop_exit_codes') ?? []].flat().map(Number);
}

function readRestart(keys: AppKeys): string | undefined {
  const codes = stopCodes(keys);
  if (keys.flag('autorestart') === false) return 'never';
  if (codes.some((code) => code !== 0))
    keys.note('stop_exit_codes: only 0 can end it for good; other codes restart it');
  return codes.includes(0) ? 'on-failure' : undefined;
}

function readBackoff(keys: AppKeys): Record<string, string> | undefined {
  const [fixedMs, growingMs] = ['restart_delay', 'exp_backoff_restart_delay'].map((key) => keys.milliseconds(key));
  if (growingMs) {
    keys.note('exp_backoff_restart_delay: the first restart is at once, and the delay then doubles');
    if (fixedMs) keys.note('restart_delay: left out, as PM2 ignores it with exp_backoff_restart_delay');
    return { min: exactDuration(growingMs), max: exactDuration(Math.max(growingMs, LONGEST_BACKOFF_MS)) };
  }
  if (!fixedMs) return undefined;
  keys.note('restart_delay: holds from the second failure in a row, and not after exit 0; for polling, use a job');
  return { min: exactDuration(fixedMs), max: exactDuration(fixedMs) };
}
