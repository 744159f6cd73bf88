import { existsSync } from 'node:fs';
import type { Command } from 'commander';
import { assertLinux, type Client, unlessItLeft } from '../../client/client.ts';
import { reachOrAttend, untilGone, untilSettled } from '../../client/launch.ts';
import { lastSetup } from '../../client/setup.ts';
import { readProcess } from '../../os/procfs.ts';
import { isInUse, isStoppedOnPurpose, privateDir } from '../../store/location.ts';
import { clientOf, examples } from '../context.ts';
import { print } from '../print.ts';
import { reportOutcome, showingProgress } from '../progress.ts';

export function addStopCommand(program: Command): void {
  program
    .command('stop')
    .summary('stop workers once they have finished their jobs')
    .description(
      'Stop gracefully, and return when nothing is left. With no names the supervisor stops too, and the watchdog leaves it down until the next start. Exit 1 if something had to be killed.',
    )
    .argument('[names...]', 'workers or instances to stop, or jobs to pause')
    .option('--force', 'kill at once')
    .addHelpText('after', examples('stop', 'stop orders', 'stop orders.2 --force'))
    .action(async (names: string[], { force = false }: { force?: boolean }, command: Command) => {
      assertLinux();
      await untilSettled(() => tryStop(clientOf(command), names, force));
    });
}

/** Undefined if the supervisor died on the way. The next attempt adopts the stop in progress. */
async function tryStop(client: Client, names: string[], force: boolean): Promise<true | undefined> {
  const { location } = client;
  const { stateDir } = location;
  // Without a supervisor there may still be survivors to stop, or a watchdog to tell.
  const isAtRest = (): boolean =>
    !isInUse(stateDir) && (isStoppedOnPurpose(stateDir) || !existsSync(privateDir(stateDir)));
  const running = await client.ping();
  if (!running && isAtRest()) {
    client.assertNoOtherSupervisor();
    if (!existsSync(privateDir(stateDir))) await lastSetup(location);
    print('the supervisor is not running');
    return true;
  }
  const { pid, role } = running ?? (await reachOrAttend(client, () => lastSetup(location)));
  const supervisor = names.length === 0 ? readProcess(pid) : null;
  try {
    const outcome = await showingProgress((options) => client.call('stop', { names, force }, options));
    if (outcome.waitsFor === undefined) await untilGone(supervisor);
    const what =
      names.length > 0
        ? names.join(', ')
        : role === 'attending'
          ? 'all that was left'
          : 'all workers and the supervisor';
    // Whoever asks for a kill is not told off for it.
    if (
      force ||
      reportOutcome(outcome, 'Its job may have been cut short. Make it handle the stop signal, or raise stop_timeout.')
    )
      print(`stopped ${what}`);
    return true;
  } catch (error) {
    return unlessItLeft(error);
  }
}
