import type { HostStatus } from '../../core/hosts.ts';
import { listSome } from '../../core/text.ts';
import { formatDuration } from '../../core/units.ts';
import { paint } from '../print.ts';
import { plainLine } from '../top/clip.ts';
import { type Column, renderTable, truncate } from './table.ts';

const MOST_CELL_COLUMNS = 120;
const STATE_COLOURS = { running: 'green', paused: 'yellow', failing: 'red', lost: 'red', stopped: 'dim' } as const;

/** For text from Redis. */
export function asCell(text: string): string {
  return truncate(plainLine(text), MOST_CELL_COLUMNS);
}

function describeFailing({ failing, failing_count }: HostStatus): string {
  const rest = failing_count - failing.length;
  return asCell(rest > 0 ? `${failing_count}: ${failing.join(', ')}, …` : failing.join(', '));
}

const COLUMNS: readonly Column<HostStatus>[] = [
  { title: 'HOST', cell: ({ host }) => asCell(host) },
  { title: 'PROJECT', cell: ({ project }) => asCell(project) },
  { title: 'STATE', cell: ({ state }) => paint[STATE_COLOURS[state]](state) },
  { title: 'RELEASE', cell: ({ releases }) => asCell(releases.join(', ')) },
  { title: 'VERSION', cell: ({ version }) => asCell(version) },
  { title: 'LAST SEEN', side: 'right', cell: ({ silent_ms }) => `${formatDuration(silent_ms)} ago` },
  { title: 'FAILING', cell: describeFailing },
];

export function renderHosts(hosts: readonly HostStatus[]): string {
  if (hosts.length === 0) return 'No supervisor has reported to this Redis.';
  const lost = [...new Set(hosts.flatMap(({ state, host }) => (state === 'lost' ? asCell(host) : [])))];
  const advice = `${paint.red(`Lost: ${listSome(lost)}.`)} For one that is retired: tsup-ervisor hosts --forget HOST`;
  return [...renderTable(COLUMNS, hosts, paint.dim), ...(lost.length > 0 ? ['', advice] : [])].join('\n');
}
