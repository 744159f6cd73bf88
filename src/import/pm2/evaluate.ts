import { spawnSync } from 'node:child_process';
import { realpathSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { parseEnvFile } from '../../config/env-file.ts';
import { readSource } from '../../config/source.ts';
import { codeOf, Failure } from '../../core/failure.ts';
import type { Environment } from '../../core/spec.ts';
import { listSome } from '../../core/text.ts';
import type { Note } from '../draft.ts';
import { failureAt, type Input } from '../input.ts';
import { assertImportable, type Ecosystem, type Pm2Options } from './ecosystem-file.ts';
import { RESULT_FD, type ScriptRequest, type ScriptResult } from './script-runner.ts';
import { withoutSecrets } from './secrets.ts';
import { markerOf, type Rerun, traceVariables } from './trace-variables.ts';

/** Runs a JavaScript config, and keeps what it took from the environment out of the result. */
export function evaluate(input: Input, options: Pm2Options, note: Note): Ecosystem {
  const real = runScript(input, options, {});
  if (real instanceof Failure) throw real;
  assertImportable(real.config, input);
  const rerun: Rerun = (names, standIn) => {
    if (names.length === 0) return real;
    const result = runScript(input, options, Object.fromEntries(names.map((name) => [name, standIn(name)])));
    return result instanceof Failure ? undefined : result;
  };
  const { variables, envFiles } = real;
  const source = [...input.lines, input.folder].join('\n');
  const { config: traced, untraceable } = traceVariables(real, rerun, source);

  const fromFiles = readEnvFiles(envFiles, options.env);
  const untraced = {
    ...fromFiles,
    ...Object.fromEntries(Object.entries(variables).filter(([name]) => untraceable.includes(name))),
  };
  const withheld = new Set<string>();
  const config = withoutSecrets(traced, rerun(untraceable, markerOf)?.config, {
    untraced,
    variables,
    source,
    withhold: (key) => withheld.add(key),
  });

  const noteAll = (names: readonly string[], message: string): void => {
    if (names.length > 0) note(`${listSome(names, 20)}: ${message}`);
  };
  const written = JSON.stringify(config) ?? '';
  const isReferenced = (name: string): boolean => [':', '\\'].some((end) => written.includes(`\\u0000${name}${end}`));
  noteAll(
    real.read.filter((name) => untraceable.includes(name) || (source.includes(name) && !isReferenced(name))),
    'what the file works out from this is fixed as it is now',
  );
  noteAll([...withheld], 'the file computes this from the environment, so the value is not written here; set it');
  noteAll(
    Object.keys(variables).filter((name) => options.env[name] !== variables[name] && !(name in fromFiles)),
    'the file sets this in process.env; add it to "env"',
  );
  return { config, envFiles, withheld, variables: { ...options.env, ...fromFiles } };
}

/** As with dotenv, the first file to set a variable wins. */
function readEnvFiles(files: readonly string[], env: Environment): Environment {
  return Object.assign({}, ...files.toReversed().map((file) => parseEnvFile(readSource(file), file, env).env));
}

const TIMEOUT_SECONDS = 20;

/** A process of its own keeps the file's output, timers and `process.exit` out of the import. */
function runScript(
  input: Input,
  { bundle, env }: Pm2Options,
  overrides: ScriptRequest['overrides'],
): ScriptResult | Failure {
  const file = realpathSync(input.file);
  const { output, stderr, error } = spawnSync(
    process.execPath,
    ['-e', 'require(process.argv[1]).runAndReport()', bundle],
    {
      cwd: input.folder,
      env,
      input: JSON.stringify({ file, overrides } satisfies ScriptRequest),
      stdio: ['pipe', 'ignore', 'pipe', 'pipe'],
      encoding: 'utf8',
      timeout: TIMEOUT_SECONDS * 1000,
      killSignal: 'SIGKILL',
      maxBuffer: 2 ** 26,
    },
  );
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
