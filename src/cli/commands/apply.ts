import type { Command } from 'commander';
import { assertLinux, type Client } from '../../client/client.ts';
import { untilSettled } from '../../client/launch.ts';
import { ownEnvironment, PROGRAM_DIR } from '../../client/setup.ts';
import type { CallOptions } from '../../control/call.ts';
import { troublesIn } from '../../core/failing.ts';
import type { Outcome } from '../../core/fleet/events.ts';
import type { Status, Trouble } from '../../core/status.ts';
import { bringUp } from '../bring-up.ts';
import { clientOf, deployingClientOf, examples } from '../context.ts';
import { showDeploy } from '../deploying.ts';

export function addApplyCommand(program: Command): void {
  program
    .command('apply')
    .summary('for CI: start or reload, and exit 0 only if all is well')
    .description(
      'Start the supervisor if it is down, and otherwise reload, with this environment in place of the last. Exit 0 only once all that is wanted has lived for its min_uptime and nothing is failing, also when nothing differed.',
    )
    .option('--json', 'print the result as JSON, with "changed"')
    .addHelpText('after', examples('apply', 'apply --json -c /srv/shop/current/supervisor.yaml'))
    .action(({ json = false }: { json?: boolean }, command: Command) => {
      assertLinux();
      const success = ({ affected }: Outcome): string => (affected?.length ? 'applied; all is well' : 'all is well');
      return showDeploy({ json, advice: 'Not all is well. See "tsup-ervisor status".', success }, async (options) => {
        const found = await untilSettled((waitedMs) => bringUp(clientOf(command), waitedMs));
        if (found.kind === 'started') options.onProgress?.({ note: found.text });
        return apply(deployingClientOf(command), found.kind === 'started', options);
      });
    });
}

async function apply(client: Client, hasStarted: boolean, { onProgress }: CallOptions): Promise<Outcome> {
  const request = { ...ownEnvironment(client.location), programDir: PROGRAM_DIR, hasStarted };
  const outcome = await client.insist('apply', request, {
    // After a start the plan has nothing to say.
    onProgress: (progress) => (hasStarted && 'plan' in progress ? undefined : onProgress?.(progress)),
  });
  const isOpen = outcome.troubles.length === 0 && outcome.waitsFor === undefined;
  const status = isOpen || hasStarted ? await client.status() : null;
  return {
    ...outcome,
    ...(status && isOpen && { troubles: troublesAfter(status, hasStarted) }),
    ...(status && hasStarted && { affected: Object.keys(status.totals) }),
  };
}

function troublesAfter(status: Status, hasStarted: boolean): Trouble[] {
  const down = status.running ? [] : [{ label: 'the supervisor', text: 'is not running', output: [] }];
  // A start cannot help a slot that passed while the supervisor was down.
  const troubles = troublesIn(status).filter(({ text }) => !(hasStarted && text.startsWith('missed')));
  return [...down, ...troubles.map(({ label, text, output }) => ({ label, text, output }))];
}
