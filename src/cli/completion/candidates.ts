import { constants } from 'node:os';
import type { Command, Option } from 'commander';
import { lastConfig, loadFile } from '../../client/setup.ts';
import { type Config, labelOf, mostInstances, type Spec, SUPERVISOR_LABEL } from '../../core/spec.ts';
import { isInUse, type LocationOptions, locate } from '../../store/location.ts';
import { optionsOf, type Position } from './typed-line.ts';

export interface Candidate {
  readonly value: string;
  readonly description?: string;
}

/** Paths are left to the shell, which does them best. */
export type Completion = 'files' | 'folders' | readonly Candidate[];

/** What may stand at this position. It goes by the names that a command gives its arguments, such as `<file>`. */
export async function completionAt(
  { command, operands, pending, values, isPastOptions }: Position,
  typed: string,
  loadSpecs: () => Promise<readonly Spec[]>,
): Promise<Completion> {
  if (!pending && !isPastOptions && typed.startsWith('-')) return flagsOf(command, values);
  if (!pending && command.commands.length > 0)
    return operands.length === 0 || operands.join() === 'help' ? subcommandsOf(command) : [];

  const declared = command.registeredArguments;
  const argument = declared[operands.length] ?? declared.find(({ variadic }) => variadic);
  const choices = (pending ?? argument)?.argChoices;
  if (choices) return choices.map((value) => ({ value }));
  const isAboutQueues = command.parent?.name() === 'queue';
  switch (pending ? placeholderOf(pending) : argument?.name()) {
    case 'file':
      return 'files';
    case 'dir':
      return 'folders';
    case 'signal':
      return Object.keys(constants.signals).map((name) => ({ value: typed.startsWith('SIG') ? name : name.slice(3) }));
    case 'name':
    case 'names':
      if (isAboutQueues) return queueNames(await loadSpecs());
      if (pending) return [];
      return namesFor(command.name(), await loadSpecs(), typed).filter(({ value }) => !operands.includes(value));
    case undefined:
      return typed === '' && !isPastOptions ? flagsOf(command, values) : [];
    default:
      return [];
  }
}

function subcommandsOf(command: Command): Candidate[] {
  const help = command.createHelp();
  return help
    .visibleCommands(command)
    .map((subcommand) => ({ value: subcommand.name(), description: help.subcommandDescription(subcommand) }));
}

function flagsOf(command: Command, given: ReadonlyMap<string, string>): Candidate[] {
  return optionsOf(command)
    .filter((option) => !given.has(option.attributeName()))
    .flatMap(({ long, short, description }) => [long, short].flatMap((value) => (value ? { value, description } : [])));
}

function placeholderOf({ flags }: Option): string {
  return /<(.*)>/.exec(flags)?.[1] ?? '';
}

/** Empty if there is no usable config, since completion must not print errors. */
export async function specsAt(options: LocationOptions): Promise<Config['specs']> {
  try {
    const location = locate(options);
    // A running supervisor knows only what it has loaded. The next one will read the file.
    const file = isInUse(location.stateDir) ? null : await loadFile(location).catch(() => null);
    return (file?.config ?? (await lastConfig(location))).specs;
  } catch {
    return [];
  }
}

/** Instances come only after `NAME.`, so that a name completes in one go. */
function namesFor(commandName: string, specs: readonly Spec[], typed: string): Candidate[] {
  const fitting = specs.filter(({ job }) => !(job ? ['restart', 'scale'] : ['run']).includes(commandName));
  const names = fitting.map(({ name, job }) => ({ value: name, description: job ? 'job' : 'worker' }));
  const instances = fitting
    .filter(({ name, job }) => !job && typed.startsWith(`${name}.`))
    .flatMap((spec) =>
      Array.from({ length: mostInstances(spec) }, (_, instance) => ({ value: labelOf(spec.name, instance) })),
    );
  const own = commandName === 'logs' ? [{ value: SUPERVISOR_LABEL, description: "the supervisor's own events" }] : [];
  return [...names, ...instances, ...own];
}

function queueNames(specs: readonly Spec[]): Candidate[] {
  const names = specs.flatMap(({ queue }) => (queue ? (queue.list ?? queue.names) : []));
  return [...new Set(names)].map((value) => ({ value }));
}
