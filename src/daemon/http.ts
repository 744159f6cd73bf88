import { messageOf } from '../core/failure.ts';

/** A GET, or a POST of JSON. Resolves to why it failed, or null. The URL may be a secret, so no message repeats it. */
export async function requestUrl(url: string, timeoutMs: number, json?: string): Promise<string | null> {
  // Not fetch, which adds many megabytes to the supervisor for good.
  const { request } = /^https:/i.test(url) ? await import('node:https') : await import('node:http');
  const signal = AbortSignal.timeout(timeoutMs);
  const post = json === undefined ? {} : { method: 'POST', headers: { 'content-type': 'application/json' } };
  return new Promise((resolve) => {
    request(url, { agent: false, signal, ...post }, (response) => {
      const { statusCode = 0 } = response;
      // A redirect shows that a server is up, but not that it took a message.
      resolve(statusCode < (json === undefined ? 400 : 300) ? null : `HTTP status ${statusCode}`);
      response.destroy();
    })
      .on('error', (error) => resolve(signal.aborted ? 'no answer in time' : messageOf(error) || 'cannot connect'))
      .end(json);
  });
}
