import { parentPort } from 'node:worker_threads';
import { keepRenewing } from '../queue/renewal/renew.ts';
import type { Notice, Order } from '../queue/renewal/thread.ts';

const renewals = new Map<number, AbortController>();

parentPort?.on('message', ({ id, renewal }: Order) => {
  if (renewal) {
    const ended = new AbortController();
    renewals.set(id, ended);
    void keepRenewing(renewal, (text) => parentPort?.postMessage({ id, text } satisfies Notice), ended.signal);
  } else {
    renewals.get(id)?.abort();
    renewals.delete(id);
  }
});
parentPort?.postMessage('ready');
