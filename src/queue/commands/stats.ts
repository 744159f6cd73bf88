import type { QueueStats } from '../../core/queue-state.ts';
import { plural, snakeCase } from '../../core/text.ts';
import { printable } from '../printable.ts';
import { readStats } from '../store/stats.ts';
import type { Namespaces } from './namespaces.ts';
import { print, printableJson } from './output.ts';

const COLUMNS = ['waiting', 'running', 'delayed', 'failed', 'consumers'] as const;

export async function stats(namespaces: Namespaces, flags: { readonly json?: boolean }): Promise<void> {
  const queues: (QueueStats & { prefix: string })[] = [];
  let malformed = 0;
  for (const store of namespaces.stores) {
    const found = await readStats(store, namespaces.configuredIn(store));
    queues.push(...found.queues.map((queue) => ({ ...queue, prefix: store.namespace.prefix })));
    malformed += found.malformed;
  }
  if (flags.json) {
    const spelt = queues.map((queue) =>
      Object.fromEntries(Object.entries(queue).map(([key, value]) => [snakeCase(key), value])),
    );
    return print(printableJson(JSON.stringify({ queues: spelt, malformed })));
  }

  const rows = queues.map((queue) => [
    printable(queue.prefix && namespaces.stores.length > 1 ? `${queue.name} (${queue.prefix})` : queue.name),
    ...COLUMNS.map((column) => String(queue[column])),
    ...(queue.paused ? ['paused'] : []),
  ]);
  await print(
    rows.length > 0 ? table([['queue', ...COLUMNS].map((title) => title.toUpperCase()), ...rows]) : 'No queues.',
  );
  if (malformed > 0)
    await print(`${plural(malformed, 'malformed message')} in the failed list. See: tsup-ervisor queue failed`);
}

/** A name on the left, then numbers on the right. */
function table(rows: readonly (readonly string[])[]): string {
  const widths = rows[0]?.map((_, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0))) ?? [];
  const pad = (cell: string, column: number): string => cell[column === 0 ? 'padEnd' : 'padStart'](widths[column] ?? 0);
  return rows.map((row) => row.map(pad).join('  ')).join('\n');
}
