import { spawnSync } from 'node:child_process';
import { realpathSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { codeOf, type Failure } from '../../core/failure.ts';
import type { ImportOptions } from '../convert.ts';
import { failureAt, type Input } from '../input.ts';
import { type ProbeRequest, type ProbeResult, RESULT_FD } from './probe.ts';

const TIMEOUT_SECONDS = 20;

/** A process of its own keeps the file's output, timers and `process.exit` out of the import. */
export function runScript(
  input: Input,
  { bundle, env }: ImportOptions,
  overrides: ProbeRequest['overrides'],
): ProbeResult | Failure {
  const file = realpathSync(input.file);
  const { output, stderr, error } = spawnSync(process.execPath, ['-e', 'require(process.argv[1]).probe()', bundle], {
    cwd: input.folder,
    env,
    input: JSON.stringify({ file, overrides } satisfies ProbeRequest),
    stdio: ['pipe', 'ignore', 'pipe', 'pipe'],
    encoding: 'utf8',
    timeout: TIMEOUT_SECONDS * 1000,
    killSignal: 'SIGKILL',
    maxBuffer: 2 ** 26,
  });
  const result = output?.[RESULT_FD];
  if (result) return JSON.parse(result);

  // Node has printed the uncaught error, and the first mention of the file has the line.
  const printed = (stderr ?? '').replaceAll(pathToFileURL(file).href, file);
  const line =
    printed
      .split(`${file}:`)
      .slice(1)
      .map((rest) => Number.parseInt(rest, 10))
      .find(Boolean) ?? 1;
  const cause =
    codeOf(error) === 'ETIMEDOUT'
      ? `it did not finish within ${TIMEOUT_SECONDS}s`
      : (error?.message ?? /^\w*Error\b.*/m.exec(printed)?.[0] ?? (printed.trim().split('\n')[0] || 'it exited'));
  const hint = cause.includes('Cannot find') ? "; install the project's packages first" : '';
  return failureAt({ file: input.file, line }, `cannot run this file: ${cause}${hint}`);
}
