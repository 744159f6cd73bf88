import type { Command } from 'commander';
import { assertLinux, type Client, unlessItLeft } from '../../client/client.ts';
import { reachOrAttend, untilGone, untilSettled } from '../../client/launch.ts';
import { lastSetup } from '../../client/setup.ts';
import { Failure } from '../../core/failure.ts';
import { readProcess } from '../../os/procfs.ts';
import { isInUse, isStoppedOnPurpose } from '../../store/location.ts';
import { clientOf, examples } from '../context.ts';
import { print } from '../print.ts';
import { reportOutcome, showingProgress } from '../progress.ts';

const NOT_RUNNING = 'the supervisor is not running';
const KILLED_ADVICE = 'Its job may have been cut short. Make it handle the stop signal, or raise stop_timeout.';

export function addStopCommand(program: Command): void {
  program
    .command('stop')
    .summary('stop workers once they have finished their jobs')
    .description(
      'Stop gracefully, and return when nothing is left. With no names the supervisor stops too, and the watchdog leaves it down until the next start. Exit 1 if something had to be killed.',
    )
    .argument('[names...]', 'workers or instances to stop, or jobs to pause; "all" leaves the supervisor running')
    .option('--force', 'kill at once')
    .addHelpText('after', examples('stop', 'stop orders', "stop 'mail-*'", 'stop orders.2 --force'))
    .action(async (names: string[], { force = false }: { force?: boolean }, command: Command) => {
      assertLinux();
      await untilSettled(() => tryStop(clientOf(command), names, force));
    });
}

/** Undefined if the supervisor died on the way. The next attempt adopts the stop in progress. */
async function tryStop(client: Client, names: string[], force: boolean): Promise<true | undefined> {
  const { location } = client;
  const { stateDir } = location;
  const running = await client.reach();
  // Without a supervisor there may still be survivors to stop, even where their record was deleted, or a watchdog to tell.
  if (!running && !isInUse(stateDir) && isStoppedOnPurpose(stateDir)) {
    print(NOT_RUNNING);
    return true;
  }
  const { pid, role } = running ?? (await reachOrAttend(client, () => lastSetup(location)));
  const supervisor = names.length === 0 ? readProcess(pid) : null;
  try {
    const outcome = await showingProgress((options) => client.call('stop', { names, force }, options));
    if (outcome.waitsFor === undefined) await untilGone(supervisor);
    const left = outcome.affected?.length ? 'stopped all that was left' : NOT_RUNNING;
    const whole = role === 'attending' ? left : 'stopped all workers and the supervisor';
    const stays = role === 'supervising' && names.some((name) => name === 'all' || name === '*');
    const named = `stopped ${names.join(', ')}${stays ? '. The supervisor is still running; "tsup-ervisor stop" ends it.' : ''}`;
    // With --force, a kill is no failure.
    if (force || reportOutcome(outcome, KILLED_ADVICE)) print(names.length > 0 ? named : whole);
    if (outcome.unrecorded !== undefined)
      throw new Failure(`the stop could not be recorded, so the watchdog may undo it: ${outcome.unrecorded}`);
    return true;
  } catch (error) {
    return unlessItLeft(error);
  }
}
