import type { Command } from 'commander';
import { Client } from '../client/client.ts';
import { configPath, type Location, locate } from '../store/location.ts';

export function locationOf(command: Command): Location {
  return locate(command.optsWithGlobals());
}

export function clientOf(command: Command): Client {
  return new Client(locationOf(command));
}

/** The file itself, even where its supervisor knows it by another path. */
export function namedConfig(command: Command): string {
  return configPath(command.optsWithGlobals());
}

export function examples(...lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  tsup-ervisor ${line}`).join('\n')}`;
}
