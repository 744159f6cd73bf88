import assert from 'node:assert/strict';
import { appendFileSync } from 'node:fs';
import { describe, test } from 'node:test';
import { widthOf } from '../../src/cli/render/table.ts';
import { shellQuote } from '../../src/core/text.ts';
import { isAlive, kill, readProc } from '../support/processes.ts';
import { BIN, createProject } from '../support/project.ts';
import { openTerminal as openShell } from '../support/terminal.ts';
import { until } from '../support/until.ts';

const talker = (rest = {}) => ({
  command: 'echo "I am $WORKER_NAME $WORKER_INSTANCE"; exec sleep 1000',
  ready: { after: '1ms' },
  ...rest,
});
const TOP = `${shellQuote(process.execPath)} ${shellQuote(BIN)} top`;
const FOOTER = /^q quit/m;

async function openTerminal(project) {
  const terminal = await openShell(project);
  const { tmux } = terminal;
  return {
    ...terminal,
    async run(line = TOP) {
      await terminal.press(line, 'Enter');
      await terminal.shows(FOOTER);
      return project.processes().find((pid) => readProc(pid, 'cmdline').endsWith('\0top\0'));
    },
    isRestored: async () => (await tmux('display', '-p', '#{alternate_on}#{cursor_flag}#{wrap_flag}')) === '011\n',
  };
}

async function topOf(t, config) {
  const project = createProject(t, { log_dir: 'logs', ...config });
  const [terminal] = await Promise.all([openTerminal(project), project.cli(['start', '-d'])]);
  await terminal.run();
  return { project, ...terminal };
}

describe('top', { concurrency: 3 }, () => {
  test('aligns wide characters, follows the selection and a resize, and takes output as text', async (t) => {
    const { project, shows, press, tmux } = await topOf(t, {
      workers: {
        orders: talker({ instances: 2, memory_limit: '64MB' }),
        邮件发送: talker(),
        [`long-${'x'.repeat(40)}`]: talker(),
      },
      jobs: { report: { command: 'true', schedule: '0 0 1 1 *' } },
    });
    const screen = await shows(/4 of 4 running/, /^> orders\.0 +running .* ▁{2,} .*MB\/64MB$/m, /I am orders 0$/m);
    assert.doesNotMatch(screen, /I am orders 1/);
    assert.match(screen, /^ {2}long-x+…\.0 +running/m);
    assert.match(screen, /^ {2}report +idle +\d{4}-01-01 00:00:00/m);
    const starts = screen.match(/^.*?(?= {2}(STATE|running|idle) )/gm).map(widthOf);
    assert.deepEqual(starts, Array(7).fill(starts[0]));

    await press('Down', 'j');
    await shows(/^> 邮件发送\.0/m, /I am 邮件发送 0$/m);
    const hostile = `\x1b[2J\x1b[H\x1b[?1049l\x1b]2;owned\x07a\tb\x1bc\x9b2J\r${'宽'.repeat(100_000)}`;
    appendFileSync(project.path('logs/邮件发送.log'), `${new Date().toISOString()} 邮件发送.0 ${hostile}\n`);
    await shows(/^app · /, /^[\d: -]+ a {7}b\ufffdc\ufffd2J\ufffd宽+…\n\n/m, FOOTER);
    assert.doesNotMatch(await tmux('display', '-p', '#{pane_title}'), /owned/);

    await tmux('resize-window', '-x', '50', '-y', '10');
    await shows(/^(.*\n){9}q quit.*\n$/, /^> 邮件发送\.0 .*MB$/m, /WORKER +STATE +CPU +MEMORY$/m);
    await tmux('resize-window', '-x', '3', '-y', '1');
    await shows(/^ap…\n$/);
    await tmux('resize-window', '-x', '140', '-y', '40');
    await shows(/^(.*\n){39}q quit.*\n$/, /long-x{40}\.0/);
    await press('o');
    await shows(/^app.*\n─ 邮件发送\.0/);
  });

  test('keys restart, stop, start and run, each after a yes', async (t) => {
    const { project, shows, press, tmux } = await topOf(t, {
      workers: { orders: talker({ instances: 2 }) },
      jobs: { report: { command: 'echo no figures; exit 7' } },
    });
    const before = await project.pids();
    await tmux('set-buffer', 'xyxaq', ';', 'paste-buffer', '-p');
    await press('x');
    await shows(/^stop orders\.0\? {2}y yes {2}a all 2 instances/m);
    await press('n', 'Down', 'r', 'y');
    await shows(/(I am orders 1\n.*){2}/);
    const after = await project.pids();
    assert.deepEqual([after[0] === before[0], after[1] === before[1]], [true, false]);

    await press('x', 'a');
    await shows(/orders\.0 +stopped/, /orders\.1 +stopped/);
    assert.ok(!after.some(isAlive));
    await press('s', 'y');
    await shows(/orders\.0 +stopped/, /orders\.1 +running/);
    await press('End', 'r', 'y');
    await shows(/^report: exit 7/m, /no figures$/m);
  });

  test("a pause lets the job's run finish", async (t) => {
    const { project, shows, press } = await topOf(t, {
      jobs: { report: { command: 'until test -e go; do sleep 0.05; done; echo sent', schedule: '0 0 1 1 *' } },
    });
    const run = project.spawn(['run', 'report']);
    await shows(/report +running/);
    await press('x', 'y');
    await shows(/paused report/);
    project.write('go', '');
    assert.equal((await run.done).code, 0);
    await shows(/report +paused/);
  });

  test('scrolls, finds what is failing, and outlasts the supervisor', async (t) => {
    const { project, shows, press } = await topOf(t, {
      workers: {
        many: talker({ instances: 30, autostart: false }),
        broken: { command: 'echo boom; exit 1', max_restarts: 1 },
      },
    });
    await shows(/1 failing/, /1\/31$/m);
    await press('f');
    await shows(/^ {2}WORKER/m, /^> broken\.0 +failed/m, /^─ broken\.0 · exit 1/m, /boom$/m, /31\/31$/m);
    await project.killSupervisor();
    await press('r', 'y');
    await shows(/^app · the supervisor is not running/, /Start it with/);
    project.configure({ log_dir: 'moved', workers: { fresh: talker() } });
    await project.start();
    await shows(/^> fresh\.0 +running/m, /I am fresh 0$/m);
  });

  test("a failing worker's reason takes the room of its empty figures, where it needs that", async (t) => {
    const { shows, tmux } = await topOf(t, {
      workers: { orders: talker(), broken: { command: 'exit 1', backoff: { min: '1h', max: '1h' } } },
    });
    const reason = 'exit 1 after \\S+; next try in \\w+$';
    for (const [columns, gap] of [
      ['110', '{2}'],
      ['170', '{40,}'],
    ]) {
      await tmux('resize-window', '-x', columns, '-y', '24');
      await shows(new RegExp(`^ {2}broken\\.0 +backoff +\\d+ +\\d+ ${gap}${reason}`, 'm'), /^> orders\.0 .*% .*MB$/m);
    }
  });

  test('restores the terminal, however it ends', async (t) => {
    const project = createProject(t, { workers: { orders: talker() } });
    const { run, press, shows, isRestored, tmux } = await openTerminal(project);
    const checked = `clear; was=$(stty -g); ${TOP}; echo "exit $? $([ $was = $(stty -g) ] && echo same)"`;
    for (const [end, code] of [
      [() => press('q'), 0],
      [() => press('C-c'), 0],
      [(pid) => kill(pid, 'SIGTERM'), 143],
    ]) {
      const pid = await run(checked);
      assert.ok(!(await isRestored()));
      await end(pid);
      await shows(new RegExp(`^exit ${code} same$`, 'm'));
      assert.ok(await isRestored());
    }

    const pid = await run();
    await press('C-z');
    await shows(/Stopped/);
    assert.ok(await isRestored());
    await run('fg');
    await press('x');
    await shows(/^stop orders\.0\?/m);
    await tmux('kill-server');
    await until(() => !isAlive(pid));
  });

  test('needs a terminal', async (t) => {
    const project = createProject(t, { workers: { orders: talker() } });
    assert.match((await project.expect(2, ['top'])).stderr, /needs a terminal.*status/);
  });
});
