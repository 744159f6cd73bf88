import type { Value } from '../draft.ts';
import { portablePath } from '../input.ts';
import type { Template } from '../template.ts';
import { CONSOLE_NOTE, isConsole, NO_FILE } from '../values.ts';
import type { AppKeys } from './app-keys.ts';
import { pathFrom } from './launch.ts';

export function readLog(keys: AppKeys, cwd: Template): Value {
  const fileOf = (key: string): Template | undefined => {
    const path = keys.get(key) === true ? undefined : keys.text(key);
    if (path === undefined) return undefined;
    if (path === 'NULL') return NO_FILE;
    if (!isConsole(path)) return portablePath(pathFrom(cwd, path, keys), keys.input);
    keys.note(`${keys.spelling(key)}: ${CONSOLE_NOTE}`);
    return undefined;
  };
  const [out, err, both] = ['out_file', 'error_file', 'log_file'].map(fileOf);
  const hasOwnFormat = keys.text('log_date_format') !== undefined;
  const isStamped = keys.flag('time') || hasOwnFormat;
  const isMerged = keys.flag('merge_logs') ?? keys.get('instances') === undefined;
  if (keys.flag('disable_logs')) return { file: NO_FILE };

  const isKept = (path: Template | undefined): boolean => path !== undefined && path !== NO_FILE;
  const isCombined = isKept(both) && !(isKept(out) && isKept(err));
  if (isCombined && (isKept(out) || isKept(err)))
    keys.note('out_file, error_file: left out; all output is in log_file');
  else if (!isCombined && isKept(both)) keys.note('log_file: left out; its lines are in out_file and error_file');
  else if (!isCombined && out !== undefined && err === undefined)
    keys.note(isKept(out) ? 'out_file: stderr joins stdout in it' : 'out_file: stdout is kept after all, with stderr');

  const file = isCombined ? both : out === NO_FILE && err === undefined ? undefined : out;
  const stderrFile = isCombined || err === file ? undefined : err;
  const hasFiles = isKept(file) || isKept(stderrFile);
  if (hasFiles && !isMerged) keys.note('merge_logs: always so here; no process id is added to the names of log files');
  if (isStamped)
    keys.note(`${hasOwnFormat ? 'log_date_format' : 'time'}: a line begins with the UTC time and the instance`);
  return { file, stderr_file: stderrFile, timestamps: hasFiles && !isStamped ? 'false' : undefined };
}
