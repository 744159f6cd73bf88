import { CommanderError } from 'commander';
import { warn } from '../cli/print.ts';
import { createProgram } from '../cli/program.ts';
import { codeOf, EXIT, exitCodeOf, messageOf } from '../core/failure.ts';

export async function main(): Promise<void> {
  try {
    await createProgram(process.argv[2]).parseAsync();
  } catch (error) {
    if (error instanceof CommanderError) {
      process.exitCode = error.exitCode === 0 ? EXIT.done : EXIT.usage;
    } else if (codeOf(error) !== 'EPIPE') {
      warn(messageOf(error));
      process.exitCode = exitCodeOf(error);
    }
  }
}
