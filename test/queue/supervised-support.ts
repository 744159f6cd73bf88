import { cpSync, mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { freePort } from '../support/ports.ts';
import { createProject, ROOT } from '../support/project.ts';
import { startRedis } from '../support/redis.ts';
import { envelope, redisClient, waitingKey } from './support.ts';

/** A project with one worker, `q`, on a Redis of its own. */
export async function queueProject(t, worker, files, serverArgs = []) {
  const server = await startRedis(t, serverArgs);
  const redis = redisClient(t, server);
  const q = {
    queue: 'q',
    ready: { after: '10ms' },
    min_uptime: '0s',
    backoff: { min: '10ms', max: '20ms' },
    ...worker,
  };
  return {
    project: createProject(t, { redis: server.url, workers: { q } }, files),
    server,
    redis,
    push: (values) => redis.lpush(waitingKey('q'), ...values.map((data) => envelope('q', data))),
  };
}

/** A started copy of an example, as it is shipped. */
export async function startExample(t, name) {
  const server = await startRedis(t);
  const port = await freePort();
  const project = createProject(t, null);
  cpSync(join(ROOT, 'examples', name), project.dir, { recursive: true });
  mkdirSync(project.path('node_modules'));
  symlinkSync(ROOT, project.path('node_modules/tsup-ervisor'));
  Object.assign(project.env, { REDIS_URL: server.url, PORT: String(port) });
  await project.start();
  return { project, port, redis: redisClient(t, server) };
}

/** Whether nothing is left to do, as `status` sees it. */
export async function isDrained(project) {
  const [{ waiting, running, delayed }] = (await project.status()).queues;
  return waiting + running + delayed === 0;
}
