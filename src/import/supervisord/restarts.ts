import { parseSignal } from '../../config/signals.ts';
import type { DraftSettings } from '../draft.ts';
import { fill, type Template } from '../template.ts';
import { exactDuration } from '../values.ts';
import { parseBoolean, type SectionKeys } from './keys.ts';

/** When a program starts, restarts and stops. */
export function readStartAndStop(keys: SectionKeys): DraftSettings {
  const stopSignal = keys.variable('stopsignal') ?? keys.parsed('stopsignal', 'a signal such as TERM', parseSignal);
  const readyAfter = readSeconds(keys, 'startsecs');
  const stopTimeout = readSeconds(keys, 'stopwaitsecs');
  if (stopTimeout === '0s') keys.note('stopwaitsecs: the shortest time-out is 1ms');
  if (keys.integer('startretries') !== undefined)
    keys.note('startretries: left out, so it is retried until it works; "max_restarts" would give up');
  for (const key of ['stopasgroup', 'killasgroup']) {
    if (keys.flag(key) === false) keys.note(`${key}: children are always stopped too; see "leave_children"`);
  }
  if (keys.flag('stopasgroup')) keys.note('stopasgroup: children get the stop signal once their parent has gone');
  return {
    autostart: readAutostart(keys),
    restart: readRestart(keys),
    ready: { after: readyAfter === '1s' ? undefined : readyAfter },
    stop_signal: stopSignal === 'SIGTERM' ? undefined : stopSignal,
    stop_timeout: stopTimeout === '0s' ? '1ms' : stopTimeout,
  };
}

function readSeconds(keys: SectionKeys, key: string): Template | undefined {
  const variable = keys.variable(key);
  if (variable !== undefined) return `${variable}s`;
  const seconds = keys.integer(key);
  return seconds === undefined ? undefined : exactDuration(seconds * 1000);
}

function readAutostart(keys: SectionKeys): Template | undefined {
  const variable = keys.variable('autostart');
  // The loader does not take 0 or 1 for a flag, so such a variable is replaced by its value.
  if (variable !== undefined && !/^[01]$/.test(fill(variable, keys.env) ?? '')) return variable;
  return keys.flag('autostart') === false ? 'false' : undefined;
}

function readRestart(keys: SectionKeys): string | undefined {
  const restart = keys.parsed('autorestart', 'true, false or unexpected', (text) =>
    /^unexpected$/i.test(text) ? 'unexpected' : parseBoolean(text),
  );
  const exitCodes = keys.text('exitcodes') ?? '0';
  if (typeof restart === 'boolean') return restart ? undefined : 'never';
  if (exitCodes !== '0') keys.note('exitcodes: only 0 counts as an expected exit; any other code restarts it');
  return 'on-failure';
}
