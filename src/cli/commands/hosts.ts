import { type Command, Option } from 'commander';
import { EXIT, Failure } from '../../core/failure.ts';
import { type HostStatus, listHosts, needsAttention } from '../../core/hosts.ts';
import { escapeUnprintable, listSome } from '../../core/text.ts';
import type { Link } from '../../entries/queue-link.ts';
import { examples } from '../context.ts';
import { print } from '../print.ts';
import { addRedisOption, redisSettingsOf } from '../redis-settings.ts';
import { asCell, renderHosts } from '../render/hosts.ts';

interface Flags {
  readonly json?: true;
  readonly forget?: readonly string[];
}

export function addHostsCommand(program: Command): void {
  addRedisOption(program.command('hosts'))
    .summary("list the supervisors on the config's Redis")
    .description(
      "List the supervisors that report to the config's Redis. Exit 1 if one is lost, or has something failing.",
    )
    .option('--json', 'print JSON')
    .addOption(
      new Option('--forget <hosts...>', 'take lost or stopped hosts off the list, by name or id').conflicts('json'),
    )
    .addHelpText('after', examples('hosts', 'hosts --json', 'hosts --forget web-3'))
    .action(async (flags: Flags, command: Command) => {
      const { redisUrl } = await redisSettingsOf(command);
      const link = (await import('../../entries/queue-link.ts')).openLink(redisUrl);
      await run(link, flags).finally(() => link.close());
    });
}

async function run(link: Link, { json, forget }: Flags): Promise<void> {
  const hosts = listHosts(await link.hosts.read());
  if (forget) return forgetHosts(link, hosts, forget);
  print(json ? escapeUnprintable(JSON.stringify({ hosts })) : renderHosts(hosts));
  if (hosts.some(needsAttention)) process.exitCode = EXIT.failed;
}

async function forgetHosts(link: Link, hosts: readonly HostStatus[], names: readonly string[]): Promise<void> {
  const gone = hosts.filter(({ state }) => state === 'lost' || state === 'stopped');
  const isCalled = ({ host, id }: HostStatus, name: string): boolean => host === name || id === name;
  const unknown = names.filter((name) => !gone.some((one) => isCalled(one, name)));
  if (unknown.length > 0)
    throw new Failure(
      `No lost or stopped host is called ${listSome(unknown)}, so none was forgotten. See: tsup-ervisor hosts`,
    );
  for (const one of gone.filter((candidate) => names.some((name) => isCalled(candidate, name)))) {
    await link.hosts.forget(one.id);
    print(`Forgot ${asCell(one.project)} on ${asCell(one.host)}.`);
  }
}
