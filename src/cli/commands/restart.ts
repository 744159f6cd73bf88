import type { Command } from 'commander';
import { version } from '../../../package.json';
import type { Client } from '../../client/client.ts';
import { launchDetached } from '../../client/launch.ts';
import { lastSetup, PROGRAM_DIR } from '../../client/setup.ts';
import { NoAnswer } from '../../control/call.ts';
import { OTHER_VERSION } from '../../control/protocol.ts';
import { EXIT, Failure, messageOf } from '../../core/failure.ts';
import type { Outcome } from '../../core/fleet/events.ts';
import { parseLabel, SUPERVISOR_LABEL } from '../../core/spec.ts';
import { listSome, plural } from '../../core/text.ts';
import { clientOf, deployingClientOf, examples } from '../context.ts';
import { showDeploy } from '../deploying.ts';

const UPGRADE_MS = 60_000;

export function addRestartCommand(program: Command): void {
  program
    .command('restart')
    .summary('replace workers, half at a time')
    .description(
      'Restart half of the instances, and the rest as soon as one of them is ready. Each finishes its job first, and its replacement must live for min_uptime. It does not read the config again; "reload" does.',
    )
    .argument('[names...]', 'workers or instances (default: all that are running)')
    .option('--supervisor', 'turn the supervisor into this version, in place; the workers go on untouched')
    .option('--json', 'print the result as JSON')
    .addHelpText('after', examples('restart', 'restart orders', "restart 'mail-*'", 'restart --supervisor'))
    .action(
      (names: string[], { supervisor, json = false }: { supervisor?: true; json?: boolean }, command: Command) => {
        if (supervisor && names.length > 0) throw new Failure('--supervisor takes no names', EXIT.usage);
        let handover = '';
        const success = ({ affected = ['all workers'] }: Outcome): string => {
          if (supervisor) return handover;
          const isAsTyped = names.length > 0 && names.every((name) => affected.includes(parseLabel(name).name));
          return affected.length === 0
            ? `nothing was restarted, as no ${names.length > 0 ? 'such ' : ''}worker is running`
            : `restarted ${listSome(isAsTyped ? names : affected, 20)}`;
        };
        return showDeploy({ json, advice: 'See "tsup-ervisor status".', success }, async (options) => {
          if (!supervisor) return deployingClientOf(command).ask('restart', { names }, options);
          handover = await replaceSupervisor(clientOf(command));
          return { troubles: [], affected: [SUPERVISOR_LABEL] };
        });
      },
    );
}

/** Returns what to say of it. */
async function replaceSupervisor(client: Client): Promise<string> {
  const { location } = client;
  const running = await client.reach();
  if (!running || running.role === 'attending') throw new NoAnswer('absent');
  try {
    const { pid, adopted } = await client.ask(
      'upgrade',
      { node: process.execPath, programDir: PROGRAM_DIR },
      { patienceMs: UPGRADE_MS },
    );
    return `the supervisor (pid ${pid}) is now ${version}, and has kept ${plural(adopted, 'process')}`;
  } catch (error) {
    if (messageOf(error) !== OTHER_VERSION) throw error;
  }
  // Version 0.1.0 can only make way.
  const setup = await lastSetup(location);
  const launched = await launchDetached(setup.env, async () => {
    await client.call('handover', {});
    return { mode: 'resume', location, setup };
  });
  // Null: the watchdog was quicker, which comes to the same.
  return launched
    ? `the new supervisor (pid ${launched.pid}) has adopted ${plural(launched.adopted, 'process')}`
    : 'a new supervisor has taken over';
}
