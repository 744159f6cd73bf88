import type { Command } from 'commander';
import { Client } from '../client/client.ts';
import { EXIT, Failure } from '../core/failure.ts';
import { configPath, type Location, locate, locateForDeploy } from '../store/location.ts';

export function locationOf(command: Command): Location {
  return locate(command.optsWithGlobals());
}

export function clientOf(command: Command): Client {
  return new Client(locationOf(command));
}

/** For a command that is to bring in the release that its config's path leads to. */
export function deployingClientOf(command: Command): Client {
  return new Client(locateForDeploy(command.optsWithGlobals()));
}

/** The file itself, even where its supervisor knows it by another path. */
export function namedConfig(command: Command): string {
  return configPath(command.optsWithGlobals());
}

/** Before `--`, a flag that is meant for the program, such as the `-c` of `sh -c`, would be taken for ours. */
export function assertAfterDashes(words: readonly string[], usage: string): void {
  if (words.length > 0 && process.argv.at(-words.length - 1) !== '--')
    throw new Failure(`put -- before the words to pass on: "tsup-ervisor ${usage}"`, EXIT.usage);
}

export function examples(...lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  tsup-ervisor ${line}`).join('\n')}`;
}
