import { parentPort } from 'node:worker_threads';
import { keepRenewing } from '../queue/renewal/renew.ts';
import type { Order, Report } from '../queue/renewal/thread.ts';

const renewals = new Map<number, AbortController>();

parentPort?.on('message', async ({ id, renewal }: Order) => {
  if (!renewal) return renewals.get(id)?.abort();
  const report = (notice: Report['notice']): void => parentPort?.postMessage({ id, notice } satisfies Report);
  const ended = new AbortController();
  renewals.set(id, ended);
  await keepRenewing(renewal, report, ended.signal);
  renewals.delete(id);
  report(null);
});
parentPort?.postMessage('ready');
