import { type Command, Option } from 'commander';
import { didYouMean } from '../../config/nearest.ts';
import type { QueueSpec } from '../../core/queue-spec.ts';
import { examples } from '../context.ts';
import { warn } from '../print.ts';
import { addRedisOption, redisSettingsOf } from '../redis-settings.ts';

type Work = typeof import('../../entries/queue-commands.ts');

/** Only declares the commands: the Redis client is loaded when one of them runs. */
export function addQueueCommands(program: Command): void {
  const queue = program.command('queue').description('send, inspect and repair the messages of Redis queues');

  const declare = (usage: string, description: string, lines: readonly string[]): Command =>
    addRedisOption(queue.command(usage))
      .description(description)
      .option('--prefix <text>', 'the prefix of the keys')
      .addOption(
        new Option('--keys <layout>', 'legacy for workerman/redis-queue before 1.0.5').choices(['current', 'legacy']),
      )
      .addHelpText('after', examples(...lines.map((line) => `queue ${line}`)));

  declare('send <name> <json>', 'send a message and print its id; "-" reads one JSON value a line from stdin', [
    `send orders '{"order": 7}' --delay 10s`,
    `send sale '{"buyer": 12}' --unique buyer-12 --wait`,
    'send orders - < orders.jsonl',
  ])
    .option('--delay <duration>', 'deliver it no sooner than this')
    .option('--unique <key>', "while a message with this key is queued or has a result, print that one's id instead")
    .option('--wait', 'wait, then print the id and result as JSON; exit 1 if it failed')
    .option('--timeout <duration>', 'stop waiting after this long')
    .option('--no-track', 'keep no result')
    .action((name, json, flags, command) =>
      run(command, (work, namespaces) => {
        if (flags.redis === undefined) warnIfUnconsumed(name, namespaces.configuredNames, Boolean(flags.wait));
        return work.send(namespaces, name, json, flags);
      }),
    );

  declare('result <id>', 'print the state, result and error of a message as JSON', [
    'result 0b8f6c1e-5d0a-4c59-9a52-3f1f0c7d2e44',
  ]).action((id, _flags, command) => run(command, (work, namespaces) => work.result(namespaces, id)));

  declare('stats', 'count the waiting, running, delayed and failed messages of each queue', [
    'stats',
    'stats --json --redis redis://127.0.0.1:6379',
  ])
    .option('--json', 'print JSON')
    .action((flags, command) => run(command, (work, namespaces) => work.stats(namespaces, flags)));

  declare('peek [name]', 'show the next waiting and delayed messages, and change nothing', [
    'peek',
    'peek orders -n 5 --json',
  ])
    .option('-n, --limit <count>', 'how many waiting ones of each queue, and how many delayed (default: 20)')
    .option('--json', 'print the whole messages as a JSON array')
    .action((name, flags, command) => run(command, (work, namespaces) => work.peek(namespaces, name, flags)));

  declare('cancel <id>', 'remove a waiting or delayed message; exit 1 if it is too late for that', [
    'cancel 0b8f6c1e-5d0a-4c59-9a52-3f1f0c7d2e44',
    'cancel 1804289383 --queue orders',
  ])
    .option('--queue <name>', 'look only in this queue')
    .action((id, flags, command) => run(command, (work, namespaces) => work.cancel(namespaces, id, flags)));

  declare('pause <name>', 'start no more of its messages, on any host; running ones finish', ['pause orders']).action(
    (name, flags, command) =>
      run(command, (work, namespaces) => {
        if (flags.redis === undefined) warnIfUnconsumed(name, namespaces.configuredNames, true);
        return work.pause(namespaces, name);
      }),
  );

  declare('resume <name>', 'let a paused queue go on', ['resume orders']).action((name, _flags, command) =>
    run(command, (work, namespaces) => work.resume(namespaces, name)),
  );

  declare('free <name> <key>', 'let a unique key be sent again, once its message is done or has failed', [
    'free sale buyer-12',
  ]).action((name, key, _flags, command) => run(command, (work, namespaces) => work.free(namespaces, name, key)));

  declare('failed [name]', 'show failed messages and their errors, newest first', ['failed', 'failed orders --json'])
    .option('-n, --limit <count>', 'how many, or "all" (default: 20; all with --json)')
    .option('--json', 'print the whole messages as a JSON array')
    .action((name, flags, command) => run(command, (work, namespaces) => work.failed(namespaces, name, flags)));

  declare('retry [ids...]', 'queue failed messages again, with no attempts counted', [
    'retry 1804289383 846930886',
    'retry --all --queue orders',
  ])
    .option('--all', "every failed message of this config's queues")
    .option('--all-queues', 'with --all: also those of other apps on this Redis')
    .option('--queue <name>', 'only those of this queue')
    .action((ids, flags, command) => run(command, (work, namespaces) => work.retry(namespaces, ids, flags)));

  declare('purge [name]', "delete a queue's waiting and delayed messages", ['purge orders', 'purge orders --failed'])
    .option('--failed', "delete its failed messages instead; with no name, those of this config's queues")
    .option('--all-queues', 'with --failed: also those of other apps on this Redis, and malformed ones')
    .action((name, flags, command) => run(command, (work, namespaces) => work.purge(namespaces, name, flags)));
}

async function run(
  command: Command,
  action: (work: Work, namespaces: InstanceType<Work['Namespaces']>) => Promise<void>,
): Promise<void> {
  const { prefix, keys } = command.opts<Partial<Pick<QueueSpec, 'prefix' | 'keys'>>>();
  const settings = await redisSettingsOf(command);
  const work = await import('../../entries/queue-commands.ts');
  const namespaces = new work.Namespaces({ ...settings, prefix, keys });
  await action(work, namespaces).finally(() => namespaces.close());
}

// Its consumer may be PHP's or another host's, so this is said only for a likely typo, or where one costs much.
function warnIfUnconsumed(name: string, configured: readonly string[], isCostly: boolean): void {
  if (name === '' || configured.includes(name)) return;
  const suggestion = didYouMean(name, configured);
  if (suggestion || isCostly) warn(`No worker in the config consumes "${name}".${suggestion}`, 'warning:');
}
