import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { until } from './until.ts';

/** A shell in an 80×24 terminal of the project's own. */
export async function openTerminal(project) {
  const tmux = async (...args) => {
    const own = ['-u', '-f', '/dev/null', '-S', project.path('../tmux')];
    return (await promisify(execFile)('tmux', [...own, ...args], { cwd: project.dir, env: project.env })).stdout;
  };
  await tmux('new-session', '-d', '-x', '80', '-y', '24', 'bash --norc');
  return {
    tmux,
    press: (...keys) => tmux('send-keys', ...keys),
    /** Waits for a screen that matches all of them. */
    async shows(...patterns) {
      let screen = '';
      await until(async () => {
        screen = await tmux('capture-pane', '-p');
        return patterns.every((pattern) => pattern.test(screen));
      }).catch(() => assert.fail(`${patterns.join(' and ')} never matched:\n${screen}`));
      return screen;
    },
  };
}
