import { codeOf } from '../core/failure.ts';
import type { Refusal } from '../core/webhook.ts';

/** Null if it was taken. The URL may be a secret, so no cause repeats a part of it. */
export async function postJson(url: string, json: string, signal: AbortSignal): Promise<Refusal | null> {
  // Not fetch, which adds many megabytes to the supervisor for good.
  const { request } = /^https:/i.test(url) ? await import('node:https') : await import('node:http');
  // Discord may block a request that has no user agent.
  const headers = { 'content-type': 'application/json', 'user-agent': 'tsup-ervisor' };
  return new Promise((resolve) => {
    request(url, { agent: false, signal, method: 'POST', headers }, (response) => {
      const { statusCode: status = 0 } = response;
      // A redirect shows that a server is up, but not that it took a message.
      resolve(
        status < 300 ? null : { cause: `HTTP status ${status}`, status, retryAfter: response.headers['retry-after'] },
      );
      response.destroy();
    })
      .on('error', (error) => {
        const cause = signal.aborted ? 'no answer in time' : `cannot connect (${codeOf(error) ?? error.name})`;
        resolve({ cause, status: null, retryAfter: undefined });
      })
      .end(json);
  });
}
