import type { Command } from 'commander';
import { parseSignal } from '../../config/signals.ts';
import { EXIT, Failure } from '../../core/failure.ts';
import { listSome } from '../../core/text.ts';
import { clientOf, examples } from '../context.ts';
import { print } from '../print.ts';

export function addSignalCommand(program: Command): void {
  program
    .command('signal')
    .summary("send a signal to workers' main processes")
    .argument('<signal>', 'such as USR1, SIGHUP or 10')
    .argument('<names...>', 'workers, jobs or instances')
    .addHelpText('after', examples('signal USR2 orders', 'signal HUP orders.0 mail'))
    .action(async (spelled: string, names: string[], _flags: object, command: Command) => {
      const signal = parseSignal(spelled);
      if (!signal)
        throw new Failure(
          `"${spelled}" is not a signal. Give a name such as USR1 or SIGHUP, or its number.`,
          EXIT.usage,
        );
      const { signalled } = await clientOf(command).ask('signal', { signal, names });
      if (signalled.length === 0)
        throw new Failure(`nothing was signalled: ${names.join(', ')} has no running process`);
      print(`sent ${signal} to ${listSome(signalled, 20)}`);
    });
}
