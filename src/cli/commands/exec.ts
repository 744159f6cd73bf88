import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import { version } from '../../../package.json';
import { assertLinux, type Client, unlessItLeft } from '../../client/client.ts';
import { reachOrAttend } from '../../client/launch.ts';
import { findRunPlan } from '../../client/run-plan.ts';
import { lastSetup } from '../../client/setup.ts';
import type { Results, RunPlan } from '../../control/protocol.ts';
import { EXIT, Failure } from '../../core/failure.ts';
import { labelOf } from '../../core/spec.ts';
import { readProcess } from '../../os/procfs.ts';
import { assertAfterDashes, clientOf, examples } from '../context.ts';
import { warn } from '../print.ts';
import { showingProgress } from '../progress.ts';

const LONGEST_PAUSE_MS = 200;

export function addExecCommand(program: Command): void {
  program
    .command('exec')
    .summary("run a command, or a worker's own, on this terminal")
    .description(
      "Run a command with the folder, user and variables of a worker or job. With no command, stop one instance gracefully and run the worker's own in its place, for a debugger; the instance comes back when that has ended.",
    )
    .argument('<name>', 'a worker, job or instance')
    .argument('[command...]', 'a program and its arguments, after --')
    .addHelpText('after', examples('exec orders -- php artisan tinker', 'exec orders -- bash', 'exec orders.2'))
    .action(async (label: string, words: string[], _flags: object, command: Command) => {
      assertLinux();
      assertAfterDashes(words, 'exec NAME -- COMMAND');
      // An empty `-- "$@"` must not stop an instance.
      if (words.length === 0 && process.argv.at(-1) === '--') throw new Failure('no command follows "--"', EXIT.usage);
      const { assertRunnable, becomeCommand, becomeWorker } = await import('../../entries/exec.ts');
      const client = clientOf(command);
      const plan = await findRunPlan(client, label);
      if (words.length > 0) becomeCommand(plan, words);
      assertRunnable(plan);
      const { index, mark } = await hold(client, plan);
      const tell = (note: string): void => warn(note, 'note:');
      tell(`${plan.definition.spec.job ? plan.name : labelOf(plan.name, index)} is held until this process ends`);
      // A deploy may have come while the instance was finishing.
      await becomeWorker({ ...(await findRunPlan(client, plan.name)), instance: index }, mark, tell);
    });
}

/** Asks until the instance has ended, and whichever supervisor is there by then. */
function hold(client: Client, { name, instance, definition }: RunPlan): Promise<Results['hold']> {
  const { pid = 0, startTime = 0 } = readProcess(process.pid) ?? {};
  const request = { name, instance, holder: { pid, startTime } };
  return showingProgress(async ({ onProgress }) => {
    let isRepeat = false;
    for (let pauseMs = 5; ; pauseMs = Math.min(LONGEST_PAUSE_MS, pauseMs * 2)) {
      const { role } = await reachOrAttend(client, () => lastSetup(client.location));
      const borrowed = role === 'attending' ? { version, value: definition } : undefined;
      const answer: Results['hold'] | undefined = await client
        .call('hold', { ...request, isRepeat, borrowed })
        .catch(unlessItLeft);
      if (answer?.isGranted) return answer;
      isRepeat ||= answer !== undefined;
      onProgress({ pending: answer?.pending ?? [] });
      await sleep(pauseMs);
    }
  }, process.stderr);
}
