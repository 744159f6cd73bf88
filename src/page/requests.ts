import { useEffect, useState } from 'preact/hooks';
import type { ActionMessage, ActionRequest, ActionResult, Views } from '../web/api.ts';
import { type Parameters, queryString } from './route.ts';
import { authorization, forgetCredential } from './token.ts';

const POLL_MS = 500;
const HIDDEN_POLL_MS = 10_000;
const PATIENCE_MS = 5000;

export interface FailedRequest {
  /** Of HTTP, or 0 if `web` did not answer. */
  readonly status: number;
  readonly text: string;
}

const AWAY: FailedRequest = { status: 0, text: 'The dashboard’s process, "tsup-ervisor web", does not answer.' };

/** With both, the data is what was last known. */
export interface Live<Data> {
  readonly data?: Data | undefined;
  readonly trouble?: FailedRequest | undefined;
}

async function send(path: string, init: RequestInit, isRepeat = false): Promise<Response> {
  const response = await fetch(`api/${path}`, { ...init, headers: { authorization: await authorization() } });
  if (response.status !== 401 || isRepeat) return response;
  forgetCredential();
  return send(path, init, true);
}

async function read<Data>(path: string): Promise<Live<Data>> {
  try {
    const response = await send(path, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const body = await response.json();
    return response.ok ? { data: body } : { trouble: { status: response.status, text: String(body.error) } };
  } catch {
    return { trouble: AWAY };
  }
}

/** One view of the API, kept fresh. */
export function useLive<Name extends keyof Views>(
  view: Name,
  parameters: Parameters = {},
  everyMs: number = POLL_MS,
): Live<Views[Name]> {
  const path = view + queryString(parameters);
  // Another page or search keeps the old data for the moment, so that nothing flickers.
  const [live, setLive] = useState<Live<Views[Name]>>({});
  useEffect(() => {
    let [timer, round] = [0, 0];
    const poll = async (): Promise<void> => {
      clearTimeout(timer);
      const own = ++round;
      const { data, trouble } = await read<Views[Name]>(path);
      if (own !== round) return;
      setLive((last) => (trouble ? { trouble, data: trouble.status === 404 ? undefined : last.data } : { data }));
      timer = window.setTimeout(poll, document.hidden ? Math.max(everyMs, HIDDEN_POLL_MS) : everyMs);
    };
    void poll();
    document.addEventListener('visibilitychange', poll);
    return () => {
      round += 1;
      clearTimeout(timer);
      document.removeEventListener('visibilitychange', poll);
    };
  }, [path, everyMs]);
  return live;
}

export async function act(request: ActionRequest, onProgress: (text: string) => void): Promise<ActionResult> {
  try {
    const response = await send(`actions${queryString({})}`, { method: 'POST', body: JSON.stringify(request) });
    if (!response.ok || !response.body) return { result: 'failed', text: (await response.json()).error };
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let [rest, chunk] = ['', await reader.read()]; !chunk.done; chunk = await reader.read()) {
      const lines = (rest + chunk.value).split('\n');
      rest = lines.pop() ?? '';
      for (const message of lines.map((line): ActionMessage => JSON.parse(line))) {
        if ('result' in message) return message;
        onProgress(message.progress);
      }
    }
  } catch {
    // It may have arrived all the same.
  }
  return {
    result: 'unknown',
    text: 'The connection was lost before the result came. Look at the state before you repeat it.',
  };
}
