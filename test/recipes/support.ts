import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { parse } from 'yaml';
import { parentOf } from '../support/processes.ts';
import { BIN, createProject, fixture, ROOT } from '../support/project.ts';
import { CURRENT, release } from '../support/releases.ts';
import { until } from '../support/until.ts';
import { SHORT_TRIAL } from '../support/workers.ts';

const SECTIONS = readFileSync(join(ROOT, 'docs/recipes.md'), 'utf8').split(/^##+ /m);

/** The first block in this language under a heading of docs/recipes.md. */
export function blockOf(heading, language) {
  const section = SECTIONS.find((text) => text.startsWith(`${heading}\n`));
  return new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, 'ms').exec(section)[1];
}

/**
 * Releases of a fixture app behind `current`, with the YAML of a recipe. Only its Redis and its port are replaced, and
 * the trial of a good release is short. `edit` may change more.
 */
export function createShop(t, heading, app, { redis = undefined, port = 0, files = {}, edit = (_config) => {} } = {}) {
  const project = createProject(t, null);
  const bin = join(project.base, 'bin');
  mkdirSync(bin);
  symlinkSync(BIN, join(bin, 'tsup-ervisor'));
  Object.assign(project.env, { PATH: `${bin}:${project.env.PATH}`, RECORDS: project.dir, REDIS_PORT: redis?.port });

  const records = (name) => project.lines(name).map((line) => line.split(' '));
  const shop = {
    ...project,
    /** Writes a release, and points `current` at it. */
    release(name, more = {}) {
      const config = parse(blockOf(heading, 'yaml'));
      if (config.redis) config.redis = redis.url;
      for (const worker of Object.values(config.workers)) {
        if (worker.listen) worker.listen = port;
        if (!('broken' in more)) Object.assign(worker, SHORT_TRIAL);
      }
      edit(config);
      for (const folder of ['shared', app])
        cpSync(fixture(`recipes/${folder}`), project.path(`releases/${name}`), { recursive: true });
      release(project, name, config, { ...files, ...more });
      if (JSON.stringify(config).includes('.venv/')) addVirtualEnv(project, `releases/${name}/.venv`);
    },
    sh: (script, cwd = 'current') =>
      promisify(execFile)('sh', ['-c', script], {
        cwd: project.path(cwd),
        env: { ...project.env, PWD: project.path(cwd) },
      }),
    /** Such as `a r1`: a job, and the release that ran it. */
    jobs: (name) => records(name).map(([id, folder]) => `${id} ${folder}`),
    /** Resolves to the pid that has the job. */
    begun: async (id) => Number((await until(() => records('begun').find(([one]) => one === id)))[2]),
    finish: (id) => project.write(`finish.${id}`, ''),
    workers: async (name) => (await project.status(CURRENT)).workers.filter((one) => one.name === name),
    /** Runs a command that must signal the job's worker, wait for the job, and succeed. */
    async interrupt(id, args) {
      const pid = await shop.begun(id);
      const pids = [pid, parentOf(pid)];
      const command = project.spawn(args, CURRENT);
      await until(async () => {
        const { workers } = await project.status(CURRENT);
        assert.equal(command.code, undefined, `${args} did not wait\n${command.stdout}${command.stderr}`);
        return workers.some((one) => one.state === 'stopping' && pids.includes(one.pid));
      });
      shop.finish(id);
      const { code, stdout, stderr } = await command.done;
      assert.equal(code, 0, stdout + stderr);
    },
  };
  return shop;
}

/** What `python3 -m venv --system-site-packages` makes. */
function addVirtualEnv(project, folder) {
  project.write(`${folder}/pyvenv.cfg`, 'home = /usr/bin\ninclude-system-site-packages = true\n');
  mkdirSync(project.path(`${folder}/bin`));
  symlinkSync('/usr/bin/python3', project.path(`${folder}/bin/python`));
}

/** What every recipe promises: a deploy and a stop let the job finish, and a broken release is rolled back. */
export async function assertKeepsItsPromises(shop, send, beforeStop = async () => {}) {
  shop.release('r1');
  await shop.start(CURRENT);
  await send('a');
  await shop.begun('a');
  shop.release('r2');
  await shop.interrupt('a', ['reload']);

  shop.release('r3', { broken: '' });
  assert.match((await shop.expect(1, ['reload'], CURRENT)).stderr, /this release is broken/);
  assert.equal((await shop.status(CURRENT)).deploy.state, 'rolled_back');
  await shop.ok(['status'], CURRENT);

  await send('b');
  await shop.begun('b');
  await beforeStop();
  await shop.interrupt('b', ['stop']);
  for (const name of ['begun', 'done']) assert.deepEqual(shop.jobs(name), ['a r1', 'b r2']);
}

/** For a worker that scales from 0 to 3, with two jobs for each instance. */
export async function assertScalesByBacklog(shop, name, send) {
  shop.release('r1');
  await shop.start(CURRENT);
  assert.deepEqual(await shop.workers(name), []);
  const ids = [...'123456789'];
  await send(ids.join(' '));
  await until(() => shop.jobs('begun').length === 3);
  await until(async () => (await shop.status(CURRENT)).scaling[0].backlog === 6);

  const scale = shop.spawn(['scale', name, '1'], CURRENT);
  await until(async () => (await shop.workers(name)).filter(({ state }) => state === 'stopping').length === 2);
  shop.write('finish', '');
  assert.equal((await scale.done).code, 0);
  await until(() => shop.jobs('done').length >= ids.length);
  await shop.ok(['stop'], CURRENT);
  for (const record of ['begun', 'done'])
    assert.deepEqual(
      shop.jobs(record).sort(),
      ids.map((id) => `${id} r1`),
    );
}
