import { fstatSync, writeFileSync } from 'node:fs';
import type { Command } from 'commander';
import { version } from '../../../package.json';
import { type Client, unlessItLeft } from '../../client/client.ts';
import { reachOrAttend, untilSettled } from '../../client/launch.ts';
import { freshSetup } from '../../client/setup.ts';
import { onlyTarget, targetsIn } from '../../config/targets.ts';
import { noAnswerOf } from '../../control/call.ts';
import type { Progress } from '../../control/protocol.ts';
import { describeExit, exitCodeFor } from '../../core/describe-exit.ts';
import { Failure } from '../../core/failure.ts';
import { isSecondPress } from '../../core/interrupts.ts';
import type { Exit } from '../../core/status.ts';
import { plainText } from '../../core/text.ts';
import type { Setup } from '../../store/setup.ts';
import { assertAfterDashes, clientOf, examples } from '../context.ts';
import { reportLostOutput, warn, write } from '../print.ts';

export function addRunCommand(program: Command): void {
  program
    .command('run')
    .summary('run a job now')
    .description(
      "Run a job now and show its output, whether or not the supervisor is up. The exit code is the job's, or 75 if a run is in progress. Ctrl-C stops it gracefully.",
    )
    .argument('<name>', 'a job')
    .argument('[args...]', 'after --: more arguments for this run; no shell reads them')
    .usage('[options] <name> [-- <args...>]')
    .addHelpText('after', examples('run report', 'run report -- --month 2027-01'))
    .action(async (name: string, args: string[], _flags: object, command: Command) => {
      assertAfterDashes(args, 'run JOB -- ARGS');
      const exit = await untilSettled(() => tryRun(clientOf(command), name, args));
      if (exit.reason !== 'exit') warn(describeExit(exit), `${name}:`);
      process.exitCode = exitCodeFor(exit) || process.exitCode;
    });
}

/** Undefined if the supervisor left before it had begun the run. */
async function tryRun(client: Client, name: string, args: readonly string[]): Promise<Exit | undefined> {
  let loaded: Promise<Setup> | undefined;
  const ownSetup = async (): Promise<Setup> => {
    loaded ??= freshSetup(client.location);
    onlyTarget(name, targetsIn((await loaded).config, [name]));
    return loaded;
  };
  const { role } = await reachOrAttend(client, ownSetup);

  let hasBegun = false;
  const onProgress = (progress: Progress): void => {
    if ('began' in progress) {
      hasBegun = true;
      passOnInterrupts(client, name, progress.began.serial);
    }
    if ('note' in progress) warn(progress.note, `${name}:`);
    if (!('output' in progress)) return;
    const [stream, bytes] = [process[progress.stream], Buffer.from(progress.output, 'latin1')];
    try {
      // Node's stream would take a short write, as on a disk that is filling up, for a whole one.
      if (fstatSync(stream.fd).isFile()) writeFileSync(stream.fd, bytes);
      else write(stream, stream.isTTY ? plainText(bytes.toString()) : bytes);
    } catch (error) {
      reportLostOutput(error);
    }
  };
  const callerSetup = role === 'attending' ? { version, value: await ownSetup() } : undefined;
  const request = { name, args, callerSetup, stderrApart: !leadToSameFile(1, 2) };
  return client.call(args.length > 0 ? 'runWith' : 'run', request, { onProgress }).catch((error) => {
    if (!hasBegun) return unlessItLeft(error);
    throw noAnswerOf(error)
      ? new Failure(
          `the supervisor has gone, so the end of ${name} cannot be followed. It runs on; see "tsup-ervisor status".`,
        )
      : error;
  });
}

/** Where both streams go to one place, the job gets one pipe for them, which keeps their order. */
function leadToSameFile(fd: number, otherFd: number): boolean {
  const [one, other] = [fstatSync(fd), fstatSync(otherFd)];
  return one.dev === other.dev && one.ino === other.ino;
}

function passOnInterrupts(client: Client, name: string, serial: number): void {
  let firstAt: number | undefined;
  for (const signal of ['SIGINT', 'SIGTERM']) {
    process.on(signal, () => {
      firstAt ??= Date.now();
      client.call('interrupt', { name, serial, force: isSecondPress(firstAt, Date.now()) }).catch(() => {});
    });
  }
}
