import assert from 'node:assert/strict';
import { test } from 'node:test';
import { get, SERVER_ENV, serverFile, startLoad } from '../support/http.ts';
import { freePort } from '../support/ports.ts';
import { kill, parentOf } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';
import { SHORT_TRIAL } from '../support/workers.ts';

const SERVERS = {
  Express: { script: serverFile('express.cjs') },
  Fastify: { script: serverFile('fastify.cjs') },
  gunicorn: { command: 'gunicorn app:wsgi' },
  'gunicorn with threads': { command: 'gunicorn --threads 4 app:wsgi' },
  uvicorn: { command: 'uvicorn --fd ${LISTEN_FD} --no-access-log app:asgi' },
};

for (const [name, launch] of Object.entries(SERVERS)) {
  test(`${name} fails no request through deploys, scaling, an upgrade and a killed supervisor`, async (t) => {
    const port = await freePort();
    const config = (instances, env) => ({
      workers: { api: { ...launch, ...SHORT_TRIAL, instances, listen: port, env: { ...SERVER_ENV, ...env } } },
    });
    const project = createProject(t, config(2, { RELEASE: 1 }));
    await project.start();
    const loads = [true, false].map((keepAlive) => startLoad(port, { keepAlive, connections: 4 }));
    t.after(() => Promise.allSettled(loads.map((stop) => stop())));
    const deploy = (code, ...settings) => {
      project.configure(config(...settings));
      return project.expect(code, ['reload']);
    };

    await deploy(0, 2, { RELEASE: 2 });
    await deploy(1, 2, { RELEASE: 3, BROKEN: 1 });
    assert.match(await get(port), / 2$/);
    await deploy(0, 3, { RELEASE: 2 });
    const unseen = new Set(await project.pids());
    await until(async () => {
      for (const answer of await Promise.all(Array.from({ length: 8 }, () => get(port))))
        for (const pid of [Number.parseInt(answer, 10), parentOf(Number.parseInt(answer, 10))]) unseen.delete(pid);
      return unseen.size === 0;
    });
    await deploy(0, 1, { RELEASE: 2 });
    await project.ok(['restart', '--supervisor']);
    const { pid } = await project.status();
    kill(pid);
    await until(async () => ![null, pid].includes((await project.status()).pid));
    await deploy(0, 1, { RELEASE: 4 });
    assert.match(await get(port), / 4$/);

    for (const { failed, report } of await Promise.all(loads.map((stop) => stop()))) assert.equal(failed, 0, report);
    assert.doesNotMatch((await project.ok(['stop'])).stdout, /died of/);
    assert.equal(await get(port), 'ECONNREFUSED');
  });
}
