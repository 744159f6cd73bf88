import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import {
  chmodSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { stringify } from 'yaml';
import { isAlive, kill, parentOf, processesOf, readProc } from './processes.ts';
import { until } from './until.ts';

export const ROOT = resolve(import.meta.dirname, '../..');
export const BIN = join(ROOT, 'bin/tsup-ervisor.cjs');
export const fixture = (name) => join(ROOT, 'test/fixtures', name);

/**
 * A folder with a supervisor.yaml (an object, or text) and a HOME of its own, driven through the real
 * CLI. Whatever was started in it is killed when the test ends.
 */
export function createProject(t, config, files = {}, { folder = 'app' } = {}) {
  const base = realpathSync(mkdtempSync(join(tmpdir(), 'tsup-')));
  chmodSync(base, 0o755);
  const dir = join(base, folder);
  const home = join(base, 'home');
  for (const path of [dir, home]) mkdirSync(path, { recursive: true });
  const env = { PATH: process.env.PATH, LANG: 'C.UTF-8', HOME: home, TEST_PROJECT: base };

  const project = {
    base,
    dir,
    home,
    env,
    path: (name) => resolve(dir, name),
    exists: (name) => existsSync(project.path(name)),
    read: (name) => (project.exists(name) ? readFileSync(project.path(name), 'utf8') : ''),
    lines: (name) => project.read(name).split('\n').slice(0, -1),
    write(name, content, mode = 0o644) {
      mkdirSync(dirname(project.path(name)), { recursive: true });
      writeFileSync(project.path(name), content, { mode });
    },
    configure: (next, name = 'supervisor.yaml') =>
      project.write(name, typeof next === 'string' ? next : stringify(next)),

    /** `wrap` is a program and arguments to run the CLI under. */
    spawn(args, { cwd = '.', env: extra = {}, wrap = [], bin = BIN, input = undefined, ...options } = {}) {
      const [program, ...rest] = [...wrap, process.execPath, bin, ...args];
      const child = spawn(program, rest, {
        cwd: project.path(cwd),
        env: { ...env, PWD: project.path(cwd), ...extra },
        ...options,
      });
      const run = { child, pid: child.pid, stdout: '', stderr: '', code: undefined, signal: undefined };
      for (const name of ['stdout', 'stderr']) {
        child[name]?.setEncoding('utf8').on('data', (text) => {
          run[name] += text;
        });
      }
      child.stdin?.on('error', () => {}).end(input);
      const done = new Promise((resolve) =>
        child.on('close', (code, signal) => resolve(Object.assign(run, { code, signal }))),
      );
      return Object.assign(run, { done });
    },
    cli: (args, options) => project.spawn(args, options).done,
    /** Runs a command that must exit with this code. */
    async expect(code, args, options) {
      const run = await project.cli(args, options);
      assert.equal(run.code, code, `${args.join(' ')} exited ${run.code}\n${run.stdout}${run.stderr}`);
      return run;
    },
    ok: (args, options) => project.expect(0, args, options),
    start: (options) => project.ok(['start', '-d'], options),
    async json(args, options) {
      const run = await project.cli([...args, '--json'], options);
      assert.ok(run.stdout, run.stderr);
      return JSON.parse(run.stdout);
    },
    status: (options) => project.json(['status'], options),
    /** The row of `orders` (its first instance) or `orders.2`. */
    worker: async (label) => (await project.json(['status', label])).workers[0],
    job: async (name) => (await project.json(['status', name])).jobs[0],
    pids: async (options) => (await project.status(options)).workers.map(({ pid }) => pid),
    exits: async (label) => (await project.json(['why', label])).exits,
    async log(name) {
      return project.read(join(dirname((await project.status()).log_file), `${name}.log`));
    },
    /** Together with its standby, so that none is left. */
    async killSupervisor(options, args = []) {
      const { pid } = await project.json(['status', ...args], options);
      kill(pid, 'SIGSTOP');
      await until(() => /^State:\tT/m.test(readProc(pid, 'status')));
      const victims = [...project.standbys().filter((one) => parentOf(one) === pid), pid];
      for (const victim of victims) {
        kill(victim);
        await until(() => !isAlive(victim));
      }
      return pid;
    },
    standbys: () => project.processes().filter((pid) => readProc(pid, 'cmdline').includes('\0standby\0')),
    /** Every living process that was started for this project. */
    processes: () => processesOf(base),
  };

  if (config !== null) project.configure(config);
  for (const [name, content] of Object.entries(files)) project.write(name, content);
  t.after(async () => {
    await until(() => project.processes().map((pid) => kill(pid)).length === 0);
    rmSync(base, { recursive: true, force: true });
  });
  return project;
}
