import { printOrThrow } from '../cli/logs/output.ts';
import { write } from '../cli/print.ts';
import type { Environment } from '../core/spec.ts';
import { convert, type Format } from '../import/convert.ts';
import { readArgument } from '../import/input.ts';

export { runAndReport } from '../import/pm2/script-runner.ts';

export async function printImport(file: string, flags: { env?: string; from?: Format }): Promise<void> {
  const input = await readArgument(file);
  const env = { ...process.env } as Environment;
  const { yaml, notes } = convert(input, { from: flags.from, envName: flags.env, env, bundle: __filename });
  // The notes are due even if the YAML's reader has gone.
  await printOrThrow(yaml, 'utf8').finally(() =>
    write(process.stderr, notes.map((note) => `note: ${note}\n`).join('')),
  );
}
