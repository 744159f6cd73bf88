import type { Command } from 'commander';
import { assertLinux, type Client } from '../../client/client.ts';
import { untilSettled } from '../../client/launch.ts';
import { ownEnvironment, PROGRAM_DIR } from '../../client/setup.ts';
import type { CallOptions } from '../../control/call.ts';
import { describeExit } from '../../core/describe-exit.ts';
import type { Outcome } from '../../core/fleet/events.ts';
import { type Status, type Trouble, troubleOfQueue } from '../../core/status.ts';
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
    ...(status && isOpen && { troubles: troublesIn(status, hasStarted) }),
    ...(status && hasStarted && { affected: Object.keys(status.totals) }),
  };
}

/** All for which `status` would not exit 0. */
function troublesIn({ running, workers, jobs, queues, scaling = [] }: Status, hasStarted: boolean): Trouble[] {
  const failing = [
    ...(running ? [] : [['the supervisor', 'is not running']]),
    ...workers.flatMap((one) =>
      one.failing
        ? [[`${one.name}.${one.instance}`, one.problem ?? (one.last_exit ? describeExit(one.last_exit) : one.state)]]
        : [],
    ),
    ...jobs.flatMap(({ name, failing, problem, last_run }) => {
      if (last_run?.failed && failing) return [[name, `its last run failed: ${describeExit(last_run)}`]];
      // A start cannot help a slot that passed while the supervisor was down.
      return problem && !(hasStarted && problem.startsWith('missed')) ? [[name, problem]] : [];
    }),
    ...scaling.flatMap(({ worker, instances, problem }) => (problem && instances === 0 ? [[worker, problem]] : [])),
    ...queues.flatMap((queue) => {
      const text = troubleOfQueue(queue);
      return text === undefined || workers.some(({ problem }) => problem === text) ? [] : [[queue.worker, text]];
    }),
  ];
  return failing.map(([label = '', text = '']) => ({ label, text, output: [] }));
}
