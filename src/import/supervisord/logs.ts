import { LOG_DEFAULTS } from '../../core/spec.ts';
import type { Value } from '../draft.ts';
import type { Template } from '../template.ts';
import { CONSOLE_NOTE, exactSize, isConsole, NO_FILE } from '../values.ts';
import type { SectionKeys } from './keys.ts';

const NUMBER_MARK = '\uffff';
const MOST_KEPT = 1000;

interface Stream {
  readonly name: string;
  /** Undefined for our own log of the worker. */
  readonly file: Template | undefined;
  readonly isConsole: boolean;
  readonly maxBytes: number | undefined;
  readonly backups: number | undefined;
}

export function readLog(keys: SectionKeys, isShared: boolean): Value {
  const out = readStream(keys, 'stdout', isShared);
  const ownErr = readStream(keys, 'stderr', isShared);
  const isRedirected = keys.flag('redirect_stderr') ?? false;
  if (isRedirected && keys.has('stderr_logfile'))
    keys.note('stderr_logfile: left out, as supervisord ignores it with redirect_stderr');
  const err = isRedirected ? out : ownErr;
  for (const { name } of [out, err].filter((stream) => stream.isConsole)) keys.note(`${name}_logfile: ${CONSOLE_NOTE}`);

  // One setting covers both streams, so stdout can be thrown away only if stderr has somewhere to go.
  const losesStderr = out.file === NO_FILE && err.file === undefined;
  if (losesStderr) keys.note('stdout_logfile: stdout is kept after all, in the same log as stderr');
  else if (out.file !== undefined && err.file === undefined)
    keys.note('stderr_logfile: stderr joins stdout in its file');

  const kept = [out, err].filter((stream) => stream.file !== NO_FILE && !stream.isConsole);
  return {
    file: losesStderr ? undefined : out.file,
    stderr_file: err.file === out.file ? undefined : err.file,
    ...rotationOf(kept, keys),
    // Whatever reads these files expects the program's own lines.
    timestamps: kept.some((stream) => stream.file !== undefined) ? 'false' : undefined,
  };
}

function readStream(keys: SectionKeys, name: string, isShared: boolean): Stream {
  const key = `${name}_logfile`;
  const given = keys.text(key, isShared ? { ...keys.expansions, processNumber: () => NUMBER_MARK } : undefined);
  const path = given?.replace(new RegExp(`[-_.]?${NUMBER_MARK}`, 'g'), '') || 'AUTO';
  if (given?.includes(NUMBER_MARK)) keys.note(`${key}: all instances share one file`);
  if (keys.flag(`${name}_syslog`) || /^syslog$/i.test(path))
    keys.note(`${keys.has(`${name}_syslog`) ? `${name}_syslog` : key}: nothing is sent to syslog; see "logs"`);
  const isOurs = isConsole(path) || /^(?:auto|syslog)$/i.test(path);
  return {
    name,
    file: isOurs ? undefined : /^(?:none|off)$/i.test(path) ? NO_FILE : path,
    isConsole: isConsole(path),
    maxBytes: keys.bytes(`${key}_maxbytes`),
    backups: keys.integer(`${key}_backups`),
  };
}

function rotationOf(streams: readonly Stream[], { note }: SectionKeys): Record<string, string | undefined> {
  const largest = (key: string, values: readonly (number | undefined)[]): number | undefined => {
    const given = [...new Set(values)].filter((value) => value !== undefined);
    if (given.length > 1) note(`stdout_logfile_${key}, stderr_logfile_${key}: the larger one holds for both`);
    return given.length > 0 ? Math.max(...given) : undefined;
  };
  for (const { name } of streams.filter(({ maxBytes }) => maxBytes === 0))
    note(`${name}_logfile_maxbytes: logs are always rotated; raise "log.max_size" to put that off`);
  const maxBytes = largest(
    'maxbytes',
    streams.map((stream) => stream.maxBytes || undefined),
  );
  const keep = largest(
    'backups',
    streams.map((stream) => stream.backups),
  );
  if (keep !== undefined && keep > MOST_KEPT) note(`stdout_logfile_backups: at most ${MOST_KEPT} files are kept`);
  return {
    max_size: maxBytes === undefined || maxBytes === LOG_DEFAULTS.maxSizeBytes ? undefined : exactSize(maxBytes),
    keep: keep === undefined ? undefined : String(Math.min(keep, MOST_KEPT)),
  };
}
