import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { describe, test } from 'node:test';
import { shellQuote } from '../../src/core/text.ts';
import { BIN, createProject } from '../support/project.ts';

const idle = { command: 'sleep 1000', ready: { after: '1ms' } };
const ODD_QUEUE = "odd $(touch pwned) 'q'";
const CONFIG = {
  redis: 'unix:///nonexistent/redis.sock',
  workers: {
    orders: { ...idle, instances: 11 },
    'mail:eu@2': idle,
    邮件: idle,
    relay: idle,
    sender: { ...idle, queue: { name: ODD_QUEUE.replace('$', () => '$$') } },
  },
  jobs: { report: { command: 'true' } },
};
const OTHER = 'workers: { other: { command: sleep 1000 } }';
const LEFT = '\x02';

/** What is typed, and the arguments that it has become, joined by `|`. */
const CASES = [
  ['stat\t', 'status'],
  ['help wat\t', 'help|watchdog'],
  ['__\t', '__'],
  ['queue pu\t', 'queue|purge'],
  ['logs --fo\t', 'logs|--follow'],
  ['queue send --state\t', 'queue|send|--state-dir'],
  ['import --from=superv\t', 'import|--from=supervisord'],
  ['completion z\t', 'completion|zsh'],
  ['signal WIN\tord\t', 'signal|WINCH|orders'],
  ['logs -fn 5 orders.10\ttsu\t', 'logs|-fn|5|orders.10|tsup-ervisor'],
  ['stop mail:e\t邮\trel\t', 'stop|mail:eu@2|邮件|relay'],
  ['stop mail:eu@\t', 'stop|mail:eu@2'],
  ['run re\t', 'run|report'],
  ['restart re\t', 'restart|relay'],
  ['why orders rel\t', 'why|orders|rel'],
  ['queue purge o\t', `queue|purge|${ODD_QUEUE}`],
  ['-c el\tot\tstop o\t', '-c|else where/other.yaml|stop|other'],
  ['stop --config=mi\to\t', 'stop|--config=mine.yaml|other'],
  ['stop -cmine.yaml "o\t', 'stop|-cmine.yaml|other'],
  [`stop o -c mine.yaml${LEFT.repeat(13)}\t`, 'stop|other|-c|mine.yaml'],
  ['stop -c missing.yaml o\t', 'stop|-c|missing.yaml|o'],
];

const SHELLS = {
  bash: { argv: ['bash', '-i'], rc: '.bashrc', setup: 'eval "$(tsup-ervisor completion bash)"' },
  zsh: {
    argv: ['zsh', '-d', '-i'],
    rc: '.zshrc',
    setup: 'bindkey -e; autoload -U compinit; compinit -uD; eval "$(tsup-ervisor completion zsh)"',
  },
  'zsh, from $fpath': {
    argv: ['zsh', '-d', '-i'],
    rc: '.zshrc',
    setup: 'tsup-ervisor completion zsh > ~/_tsup-ervisor; fpath+=~; bindkey -e; autoload -U compinit; compinit -uD',
    cases: CASES.slice(0, 2),
  },
};

describe('completion', { concurrency: 3 }, () => {
  for (const [name, { argv, rc, setup, cases = CASES }] of Object.entries(SHELLS)) {
    test(`Tab in ${name}`, { timeout: 120_000 }, async (t) => {
      const project = createProject(t, CONFIG, { 'else where/other.yaml': OTHER, 'mine.yaml': OTHER });
      project.write(
        '../bin/tsup-ervisor',
        `#!/bin/sh\nexec ${shellQuote(process.execPath)} ${shellQuote(BIN)} "$@"\n`,
        0o755,
      );
      project.write(
        `../home/${rc}`,
        `${setup}\nrecord() { shift; local IFS='|'; printf '%s\\n' "$*" >> ~/recorded; }\n`,
      );
      const shell = spawn('python3', ['-c', 'import pty, sys; pty.spawn(sys.argv[1:])', ...argv], {
        cwd: project.dir,
        env: { ...project.env, TERM: 'xterm', PATH: `${project.path('../bin')}:${project.env.PATH}` },
      });
      shell.stdout.resume();
      // Ctrl-A goes to the start of the line, so the completed line is recorded rather than run.
      shell.stdin.end(`${cases.map(([typed]) => `tsup-ervisor ${typed}\x01record \n`).join('')}exit\n`);
      await once(shell, 'close');
      assert.deepEqual(
        project.lines('../home/recorded'),
        cases.map(([, expected]) => expected),
      );
      assert.ok(!project.exists('pwned'));
    });
  }

  const offered = async (project, line) =>
    (await project.ok(['__complete', '--', 'bash', `tsup-ervisor ${line}`, ''])).stdout.split('\n').slice(1, -1);

  test('every command in the help is offered', async (t) => {
    const project = createProject(t, null);
    const listed = (await project.ok(['--help'])).stdout.split(/^(?:Set up|Examples):$/m)[1].match(/(?<=^ {2})\w+/gm);
    assert.ok(listed.includes('completion'));
    assert.deepEqual(await offered(project, ''), listed);
    assert.match((await project.expect(2, ['completion', 'fish'])).stderr, /bash, zsh/);
  });

  test('names are those of the running supervisor, else of the file, else of the last start', async (t) => {
    const project = createProject(t, { workers: { old: idle } });
    await project.start();
    project.configure({ workers: { fresh: idle } });
    assert.deepEqual(await offered(project, 'stop '), ['old']);
    await project.ok(['stop']);
    assert.deepEqual(await offered(project, 'start -c ~/../app/supervisor.yaml '), ['fresh']);
    project.configure('workers: [broken');
    assert.deepEqual(await offered(project, 'logs '), ['old', 'tsup-ervisor']);
  });
});
