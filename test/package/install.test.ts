import assert from 'node:assert/strict';
import { execFile, execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { basename, dirname, join } from 'node:path';
import { describe, test } from 'node:test';
import { promisify } from 'node:util';
import { call } from '../../src/control/call.ts';
import { copyPackage } from '../support/accounts.ts';
import { createProject, ROOT } from '../support/project.ts';
import { sleeper } from '../support/workers.ts';

const CONFIG = { workers: { a: sleeper(), typed: { script: 'worker.ts', ready: { log: 'up' } } } };
const FILES = {
  'package.json': '{"private":true}',
  'worker.ts': 'const text: string = "up"; console.log(text); setInterval(() => {}, 1e3);',
};
const output = (program, ...args) => execFileSync(program, args, { encoding: 'utf8' }).trim();

/** Runs programs in the project with no compiler on the PATH, but with the machine's npm settings and cache. */
function shellOf(project) {
  const bin = join(project.base, 'bin');
  mkdirSync(bin);
  for (const name of ['node', 'npm', 'git', 'sh', 'sed', 'basename', 'uname'])
    symlinkSync(output('sh', '-c', `command -v ${name}`), join(bin, name));
  const inherited = Object.entries(process.env).filter(([name]) =>
    /^npm_config_(registry|cafile)$|_proxy$/i.test(name),
  );
  const settings = Object.fromEntries(
    ['cache', 'userconfig', 'globalconfig'].map((key) => [`npm_config_${key}`, output('npm', 'config', 'get', key)]),
  );
  const env = {
    ...project.env,
    ...Object.fromEntries(inherited),
    ...settings,
    PATH: bin,
    npm_config_prefer_offline: 'true',
    npm_config_audit: 'false',
  };
  return async (program, args, cwd = project.dir) =>
    (await promisify(execFile)(program, args, { cwd, env })).stdout.trim();
}

/** A copy, as packing builds anew and other tests are running the checkout's bundles. */
function copyCheckout(project, leftOut) {
  const copy = join(project.base, 'checkout');
  cpSync(ROOT, copy, {
    recursive: true,
    filter: (path) => !['node_modules', '.git', '.programs', ...leftOut].includes(basename(path)),
  });
  return copy;
}

async function gitUrl(project, run) {
  const copy = copyCheckout(project, ['dist']);
  const author = ['-c', 'user.name=test', '-c', 'user.email=test@example.com'];
  for (const args of [['init'], ['add', '.'], [...author, 'commit', '-m', 'all']]) await run('git', args, copy);
  return `git+file://${copy}`;
}

async function pack(project, run) {
  const copy = copyCheckout(project, []);
  const manifest = JSON.parse(readFileSync(join(copy, 'package.json'), 'utf8'));
  writeFileSync(join(copy, 'package.json'), JSON.stringify({ ...manifest, scripts: {} }));
  return join(copy, await run('npm', ['pack', '--silent'], copy));
}

async function assertSupervises(project, bin) {
  await project.start({ bin });
  await project.ok(['status'], { bin });
  await project.ok(['stop'], { bin });
}

async function assertLibraryWorks(project, run) {
  const use = 'console.log(typeof Queue, typeof runLoop, typeof withLock, new NotYet() instanceof Error);';
  project.write('esm.mjs', `import { Queue, runLoop, withLock, NotYet } from 'tsup-ervisor'; ${use}`);
  project.write('cjs.cjs', `const { Queue, runLoop, withLock, NotYet } = require('tsup-ervisor'); ${use}`);
  for (const file of ['esm.mjs', 'cjs.cjs']) assert.equal(await run('node', [file]), 'function function function true');

  const typed =
    "import { Queue } from 'tsup-ervisor';\nexport const id: Promise<string> = new Queue('redis://x').send('q', 1);\n// @ts-expect-error\nnew Queue(7);\n";
  for (const file of ['typed.mts', 'typed.cts']) project.write(file, typed);
  await run('node', [
    join(ROOT, 'node_modules/.bin/tsc'),
    '--noEmit',
    '--strict',
    '--module',
    'nodenext',
    'typed.mts',
    'typed.cts',
  ]);
}

describe('the package', { concurrency: 2 }, () => {
  test('installs globally from a git URL by way of npm pack, which the direct way points to', async (t) => {
    const project = createProject(t, CONFIG, FILES);
    const run = shellOf(project);
    const url = await gitUrl(project, run);
    const install = (what) => run('npm', ['install', '--global', '--prefix', project.home, what]);
    await assert.rejects(install(url), /npm pack --silent GIT_URL/);
    await install(await run('npm', ['pack', '--silent', url]));
    await assertSupervises(project, join(project.home, 'bin/tsup-ervisor'));
  });

  test('installs from a git URL as a dependency', async (t) => {
    const project = createProject(t, CONFIG, FILES);
    const run = shellOf(project);
    await run('npm', ['install', await gitUrl(project, run)]);
    await assertSupervises(project, project.path('node_modules/.bin/tsup-ervisor'));
    await assertLibraryWorks(project, run);
  });

  test('installs from its tarball as a dependency, and init points editors at its schema', async (t) => {
    const project = createProject(t, CONFIG, FILES);
    const run = shellOf(project);
    await run('npm', ['install', '--ignore-scripts', await pack(project, run)]);
    const bin = project.path('node_modules/.bin/tsup-ervisor');
    await assertSupervises(project, bin);
    await assertLibraryWorks(project, run);
    await project.ok(['init', '-c', 'new.yaml'], { bin });
    const [, schema] = /^# yaml-language-server: \$schema=(\.\/\S+)/.exec(project.read('new.yaml'));
    assert.equal(JSON.parse(project.read(schema)).title, 'supervisor.yaml');
    assert.match(project.read('node_modules/tsup-ervisor/dist/third-party-licences.txt'), /^execa \d/m);
  });

  test('an upgrade under a running supervisor breaks nothing, and restart --supervisor moves to it', async (t) => {
    const project = createProject(t, { workers: { a: sleeper() } });
    const [installed, next] = ['installed', 'next'].map((name) => join(project.base, name));
    const options = { bin: copyPackage(installed) };
    await project.start(options);
    const before = await project.status(options);

    copyPackage(next);
    for (const file of readdirSync(join(next, 'dist')).filter((name) => name.endsWith('.cjs'))) {
      const path = join(next, 'dist', file);
      writeFileSync(path, readFileSync(path, 'utf8').replaceAll(`"${before.version}"`, '"99.0.0"'));
    }
    rmSync(installed, { recursive: true });
    renameSync(next, installed);
    project.configure({ workers: { a: sleeper(), b: sleeper() } });
    await project.ok(['reload'], options);
    const pids = await project.pids(options);
    assert.match(
      (await project.ok(['status'], options)).stdout,
      /still version .* "tsup-ervisor restart --supervisor"/,
    );

    await project.ok(['restart', '--supervisor'], options);
    assert.equal((await project.status(options)).version, '99.0.0');
    assert.deepEqual(await project.pids(options), pids);
    assert.equal(pids[0], before.workers[0].pid);

    const older = (await project.ok(['status'])).stdout;
    assert.match(older, /This copy \(\/\S+\) is version \S+, older than the supervisor's 99\.0\.0/);
    assert.doesNotMatch(older, /restart --supervisor/);
    const unknown = call(`${before.state_dir}/private/control.sock`, 'retired' as 'ping', {});
    await assert.rejects(unknown, /older than the supervisor's 99\.0\.0/);
  });

  test('a command of another protocol is told what to do, and can still ping', async (t) => {
    const project = createProject(t, { workers: { a: sleeper() } });
    await project.ok(['start', '-d', '--state-dir', '../s']);
    const ask = async (command) => {
      const socket = connect(join(dirname(project.dir), 's/private/control.sock'));
      socket.write(`${JSON.stringify({ protocol: 99, command, request: {} })}\n`);
      return JSON.parse(Buffer.concat(await socket.toArray()));
    };
    assert.match((await ask('status')).error, /another version.*restart --supervisor/);
    assert.equal((await ask('ping')).result.role, 'supervising');
  });
});
