import { realpathSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, dirname, join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { type Definition, passedOn } from '../core/definition.ts';
import { CONSUMER_VARIABLE, type ConsumerSettings, LEAN_CONSUMER_FLAG } from '../core/queue-spec.ts';
import { type Environment, forInstance, type Spec } from '../core/spec.ts';
import { oncePerBurst } from '../os/burst.ts';
import { assertAnswers } from '../os/mounts.ts';
import { withPackagePrograms } from './search-path.ts';

export function defineAll(specs: readonly Spec[], inherited: Environment): Definition[] {
  return specs.map((spec) => define(spec, inherited));
}

/** Without `folders`, the spec's symlinks are followed now. Only folders are: a virtualenv's `python` must stay a link. */
export function define(
  spec: Spec,
  inherited: Environment,
  folders: readonly string[] = spelledFolders(spec).map(realFolder),
): Definition {
  const spelled = spelledFolders(spec);
  return { spec, inherited, folders, release: folders.find((folder, index) => folder !== spelled[index]) ?? null };
}

function spelledFolders({ cwd, argv, fileArgs }: Spec): string[] {
  return [cwd, ...fileArgs.map((index) => dirname(resolve(cwd, argv[index] ?? '')))];
}

/** Each symlink is followed once, so that a swap in between cannot split the specs of one deploy. */
const realFolder = oncePerBurst((folder): string => {
  try {
    assertAnswers(folder);
    return realpathSync.native(folder);
  } catch {
    // The spawn names the cause.
    return folder;
  }
});

export interface Invocation {
  /** Without this package's own part; see `withOwnPrograms`. */
  readonly argv: readonly string[];
  readonly cwd: string;
  readonly env: Record<string, string>;
}

/** A run uses real folders throughout, so that a swap in mid-run cannot mix two releases. */
export function invocationOf(definition: Definition, instance: number, alsoNamed: readonly string[] = []): Invocation {
  const { spec, folders } = definition;
  const [cwd = spec.cwd, ...fileFolders] = folders;
  const argv = spec.argv.map((word) => forInstance(word, instance));
  for (const [position, index] of spec.fileArgs.entries()) {
    const [word = '', folder = ''] = [argv[index], fileFolders[position]];
    if (resolve(cwd, dirname(word)) !== folder) argv[index] = join(folder, basename(word));
  }
  const { user } = spec;
  // Python holds back its output when that is a pipe, and its log lines would get the wrong times.
  const env: Record<string, string> = {
    PYTHONUNBUFFERED: '1',
    ...passedOn(definition, alsoNamed),
    PWD: cwd,
    ...(user && { HOME: user.home, USER: user.name, LOGNAME: user.name }),
  };
  for (const [name, value] of Object.entries(spec.env)) env[name] = forInstance(value, instance);
  const path = withPackagePrograms(definition, env.PATH);
  if (path !== undefined) env.PATH = path;
  env.WORKER_NAME = spec.name;
  env.WORKER_INSTANCE = String(instance);
  return { argv, cwd, env };
}

/** Adds Node, tsx and the queue consumer. They are looked up at each spawn, since an upgrade moves them. */
export function withOwnPrograms(
  { runtime, addsTsx, scriptArg, queue }: Spec,
  argv: readonly string[],
  programDir: string,
): string[] {
  const consumer = join(programDir, 'consumer.cjs');
  const tsx =
    runtime === 'tsx' || addsTsx ? ['--import', pathToFileURL(createRequire(consumer).resolve('tsx')).href] : [];
  const words = queue?.handler === 'module' ? argv.toSpliced(scriptArg ?? 0, 0, consumer) : argv;
  const command = (runtime === null ? words : [process.execPath, ...words]).toSpliced(1, 0, ...tsx);
  return queue && queue.handler !== 'module' ? [process.execPath, LEAN_CONSUMER_FLAG, consumer, ...command] : command;
}

export function consumerVariables({ queue, redisUrl, stopSignal, leaveChildren }: Spec): Environment {
  if (!queue) return {};
  const endsLeftovers = queue.handler !== 'module' && stopSignal === 'SIGTERM' && !leaveChildren;
  const settings: ConsumerSettings = { redisUrl: redisUrl ?? '', queue, stopSignal, endsLeftovers };
  return { [CONSUMER_VARIABLE]: JSON.stringify(settings) };
}
