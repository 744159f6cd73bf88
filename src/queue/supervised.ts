import { accessSync, constants } from 'node:fs';
import { delimiter, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { codeOf, EXIT, Failure } from '../core/failure.ts';
import { type ConsumerSettings, QUEUE_DEFAULTS, type QueueSpec } from '../core/queue-spec.ts';
import { Consumer, type ConsumerOptions } from './consumer/consumer.ts';
import type { Handler } from './handler.ts';
import { ABORT_GRACE_MS, type Escalation, FunctionRunner } from './handlers/function-runner.ts';
import { Guard } from './handlers/guard.ts';
import { LinesRunner } from './handlers/lines-runner.ts';
import { ProcessRunner } from './handlers/process-runner.ts';

/** The life of a worker with `queue:`. The caller must exit afterwards: a handler's sockets may still be open. */
export async function runSupervised(settings: ConsumerSettings, argv: readonly string[]): Promise<void> {
  // An older supervisor does not know every setting.
  const spec = { ...QUEUE_DEFAULTS, ...settings.queue };
  let consumer: Consumer | undefined;
  let stopped = false;
  let runaway = false;
  const stop = (): void => {
    stopped = true;
    void consumer?.stop();
  };
  for (const signal of new Set([settings.stopSignal, 'SIGTERM', 'SIGINT', 'SIGHUP'])) {
    if (signal !== 'SIGKILL' && signal !== 'SIGSTOP') process.on(signal, stop);
  }

  const runners = await runnersFor(spec, argv, {
    onRunaway() {
      runaway = true;
      stop();
    },
    onInterrupt(reason) {
      if (!spec.serial) return;
      log(`Exiting to stop the handler: ${reason}.`);
      process.exit(EXIT.failed);
    },
  });
  if (stopped) return;
  const killWhenBlockedMs =
    spec.handler === 'module' && spec.timeoutMs !== null ? spec.timeoutMs + ABORT_GRACE_MS : null;
  consumer = new Consumer({ url: settings.redisUrl, spec, ...runners, log, killWhenBlockedMs, supervised: true });
  await consumer.finished;
  if (runaway) throw new Failure('Exiting to stop a handler that ran on after its timeout.');
  // What handlers have left behind has inherited their shield, and would sit out the supervisor's TERM.
  if (settings.endsLeftovers) (await import('../entries/queue-pipe.ts')).killThoseIgnoringTerm();
}

async function runnersFor(
  spec: QueueSpec,
  argv: readonly string[],
  escalation: Escalation,
): Promise<Pick<ConsumerOptions, 'newRunner' | 'onRenewed'>> {
  if (spec.handler === 'module') {
    // The module sees the arguments that it would see if Node had run it.
    process.argv.splice(1, 1);
    const handler = await loadHandler(argv[0] ?? '');
    return { newRunner: () => new FunctionRunner(handler, spec, escalation) };
  }
  requireProgram(argv[0] ?? '');
  const { openPipe, bytesInPipe, waitFor } = await import('../entries/queue-pipe.ts');
  const guard = spec.serial ? new Guard(openPipe()) : null;
  const program = { argv, openPipe, bytesInPipe, waitFor, guard };
  const noted = new Set<string>();
  const noteOnce = (line: string): void => {
    if (!noted.has(line)) log(line);
    noted.add(line);
  };
  return {
    newRunner: () =>
      spec.handler === 'lines'
        ? new LinesRunner({ program, timeoutMs: spec.timeoutMs, noteOnce })
        : new ProcessRunner(program, spec),
    onRenewed: (atMs) => guard?.renewed(atMs),
  };
}

/** With an empty queue, a release would otherwise pass its trial with a handler that cannot be started. */
function requireProgram(file: string): void {
  let cause: string | undefined;
  for (const folder of file.includes('/') ? [''] : (process.env.PATH ?? '/usr/bin:/bin').split(delimiter)) {
    try {
      accessSync(resolve(folder, file), constants.X_OK);
      return;
    } catch (error) {
      if (cause !== 'EACCES') cause = codeOf(error);
    }
  }
  throw new Failure(`Cannot start the handler ${file}: ${cause}.`);
}

function log(line: string): void {
  process.stderr.write(`${line}\n`);
}

// The bundler would turn a plain `import()` into `require`, which cannot load an ES module.
const importModule = new Function('url', 'return import(url)') as (url: string) => Promise<{ default?: unknown }>;

/** The default export of an ES module, or `module.exports`. */
async function loadHandler(path: string): Promise<Handler> {
  const exported = (await importModule(pathToFileURL(path).href)).default;
  // CommonJS that was compiled from an ES module has it one level down.
  const handler: unknown = typeof exported === 'function' ? exported : Object(exported).default;
  if (typeof handler === 'function') return handler as Handler;
  throw new Failure(
    `${path} exports no handler. Write "export default async (data) => { … }", or set the queue's handler to process or lines.`,
    EXIT.usage,
  );
}
