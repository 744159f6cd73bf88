import { assertLinux } from '../../client/client.ts';
import { type Details, detailsOf } from '../../client/details.ts';
import { escapeUnprintable, shellWords } from '../../core/text.ts';
import { formatDuration, formatSize } from '../../core/units.ts';
import type { Location } from '../../store/location.ts';
import { paint, print, printJson } from '../print.ts';
import { pad } from './table.ts';

export async function printDetails(location: Location, labels: readonly string[], json: boolean): Promise<void> {
  assertLinux();
  const details = await detailsOf(location, labels);
  if (json) printJson(Object.fromEntries(details));
  else print([...details].map(([name, one]) => render(name, one)).join('\n\n'));
}

/** In the config's own words. What is not set is left out. */
function render(name: string, details: Details): string {
  const { instances, variables } = details;
  const size = (bytes: number | null): string | null => (bytes === null ? null : formatSize(bytes));
  const duration = (ms: number | null): string | null => (ms === null ? null : formatDuration(ms));
  const rows = {
    command: shellWords(details.command),
    cwd: details.cwd,
    release: details.release,
    user: details.user,
    instances: instances && [...new Set([instances.min, instances.max])].join('-'),
    restart: details.restart,
    schedule: details.schedule,
    listen: details.listen.join(' '),
    depends_on: details.depends_on.join(' '),
    memory_limit: size(details.memory_limit_bytes) ?? 'none',
    memory_kill: size(details.memory_kill_bytes),
    max_uptime: duration(details.max_uptime_ms),
    timeout: duration(details.timeout_ms),
    stop_signal: details.stop_signal,
    stop_timeout: duration(details.stop_timeout_ms) ?? 'none',
    log: details.log_file,
    stderr_file: details.stderr_file,
    variables: [...variables, ...(details.inherit_env ? ["(and the supervisor's)"] : [])].join(' '),
  };
  const lines = Object.entries(rows).flatMap(([key, text]) =>
    text ? `  ${paint.dim(pad(key, 12))}  ${escapeUnprintable(text)}` : [],
  );
  return [`${paint.bold(name)} (${details.kind})`, ...lines].join('\n');
}
