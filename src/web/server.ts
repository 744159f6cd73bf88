import { randomUUID } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { extname, join } from 'node:path';
import { text as readText } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { PROGRAM_DIR } from '../client/setup.ts';
import { messageOf } from '../core/failure.ts';
import { hidePasswords } from '../core/secrets.ts';
import { knownLocations, type LocationOptions } from '../store/location.ts';
import { perform, workFor } from './actions.ts';
import type { ActionMessage, Views } from './api.ts';
import { HttpError, isAuthorized, SECURITY_HEADERS, whyForeign } from './guards.ts';
import { Monitor } from './monitor.ts';
import { parseAction, parseQuery } from './requests.ts';
import { projectId, VIEWS } from './views.ts';

export interface Settings {
  readonly home: Monitor;
  readonly options: LocationOptions;
  readonly isReadOnly: boolean;
  /** Beside those of loopback. */
  readonly ownNames: readonly string[];
  token(): string;
}

const MOST_BODY_BYTES = 4096;
const TYPES: Readonly<Record<string, string>> = {
  '.html': 'text/html; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.svg': 'image/svg+xml',
};

/** Answers the requests of the page and the API. The page's own files hold no data, and so need no token. */
export function createHandler({ home, options, isReadOnly, ownNames, token }: Settings): RequestListener {
  const challenge = randomUUID();
  // Read now, as a deploy or an upgrade may delete them.
  const folder = join(PROGRAM_DIR, 'page');
  const files = new Map(readdirSync(folder).map((name) => [`/${name}`, readFileSync(join(folder, name))]));
  const zipped = new Map([...files].map(([path, bytes]) => [path, gzipSync(bytes)]));
  const others = new Map<string, Promise<Monitor>>();

  function monitorOf(id: string): Monitor | Promise<Monitor> {
    if (id === '' || id === projectId(home.client.location.stateDir)) return home;
    const known = others.get(id);
    if (known) return known;
    const location = knownLocations(options).find(({ stateDir }) => projectId(stateDir) === id);
    if (!location) throw new HttpError(404, 'There is no such project on this host.');
    const opening = Monitor.open(location);
    others.set(id, opening);
    opening.catch(() => others.delete(id));
    return opening;
  }

  function sendFile(pathname: string, { headers }: IncomingMessage, response: ServerResponse): void {
    const path = pathname === '/' ? '/index.html' : pathname;
    if (!files.has(path)) throw new HttpError(404, 'There is no such page.');
    const takesGzip = /\bgzip\b/.test(headers['accept-encoding'] ?? '');
    response.writeHead(200, { 'content-type': TYPES[extname(path)], ...(takesGzip && { 'content-encoding': 'gzip' }) });
    response.end((takesGzip ? zipped : files).get(path));
  }

  async function answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { headers, method, url = '' } = request;
    const foreign = whyForeign(headers, ownNames);
    if (foreign) throw new HttpError(403, foreign);
    const { pathname, searchParams } = new URL(`http://localhost/${url.slice(1)}`);
    const name = /^\/api\/(.*)/.exec(pathname)?.[1];
    const wanted = name === 'actions' ? 'POST' : 'GET';
    if (name === 'challenge') return sendJson(response, 200, { challenge });
    if (name !== undefined && !isAuthorized(headers.authorization, token(), challenge))
      throw new HttpError(401, 'The token is missing or wrong. "tsup-ervisor web --link" prints it.');
    if (method !== wanted && !(method === 'HEAD' && wanted === 'GET'))
      throw new HttpError(405, `This takes ${wanted}.`);
    if (name === undefined) return sendFile(pathname, request, response);

    const query = parseQuery(searchParams);
    if (name === 'actions') {
      if (isReadOnly) throw new HttpError(403, 'This dashboard is read-only.');
      if (!(Number(headers['content-length']) <= MOST_BODY_BYTES))
        throw new HttpError(413, `The body needs a Content-Length of at most ${MOST_BODY_BYTES}.`);
      const [action, monitor] = [parseAction(await readText(request)), await monitorOf(query.project)];
      await monitor.watch();
      const work = workFor(monitor, action);
      const send = (message: ActionMessage): void => void response.write(`${JSON.stringify(message)}\n`);
      response.writeHead(200, { 'content-type': 'application/x-ndjson' }).flushHeaders();
      send(await perform(monitor, work, (progress) => send({ progress })));
      return void response.end();
    }
    if (!Object.hasOwn(VIEWS, name))
      throw new HttpError(404, `The API has ${Object.keys(VIEWS).join(', ')} and actions.`);
    const monitor = await monitorOf(query.project);
    await monitor.watch();
    const own = { read_only: isReadOnly, own_worker: (monitor === home && process.env.WORKER_NAME) || null };
    sendJson(response, 200, await VIEWS[name as keyof Views]({ monitor, query, options, own }));
  }

  return (request, response) => {
    for (const [name, value] of Object.entries(SECURITY_HEADERS)) response.setHeader(name, value);
    answer(request, response).catch((error) => {
      if (response.headersSent) response.destroy();
      else
        sendJson(response, error instanceof HttpError ? error.status : 503, { error: hidePasswords(messageOf(error)) });
    });
  };
}

function sendJson(response: ServerResponse, status: number, value: unknown): void {
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(value));
}
