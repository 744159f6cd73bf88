import type { PlanEntry } from '../../core/status.ts';
import { listSome, plainText } from '../../core/text.ts';
import { paint } from '../print.ts';

const COLOURS = {
  added: 'green',
  removed: 'red',
  changed: 'yellow',
  updated: 'cyan',
  retried: 'yellow',
  untouched: 'dim',
} as const;

export function renderPlan(plan: readonly PlanEntry[]): string {
  const line = (action: PlanEntry['action'], text: string): string =>
    `${paint[COLOURS[action]](action.padEnd(9))}  ${plainText(text)}`;
  const lines = plan
    .filter(({ action }) => action !== 'untouched')
    .map(({ name, action, differences }) =>
      line(
        action,
        `${name}${differences.length > 0 ? `: ${differences.join(', ')}` : ''}${action === 'updated' ? ' (no restart)' : ''}`,
      ),
    );
  const untouched = plan.filter(({ action }) => action === 'untouched').map(({ name }) => name);
  const advice =
    lines.length > 0
      ? []
      : ['No worker or job differs. For code or other files that were edited in place, use "restart".'];
  return [...lines, ...(untouched.length > 0 ? [line('untouched', listSome(untouched, 20))] : []), ...advice].join(
    '\n',
  );
}
