import { spawnSync } from 'node:child_process';
import { realpathSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { parseEnvFile } from '../../config/env-file.ts';
import { readSource } from '../../config/source.ts';
import { codeOf } from '../../core/failure.ts';
import type { Environment } from '../../core/spec.ts';
import { listSome } from '../../core/text.ts';
import type { Note } from '../draft.ts';
import { failureAt, type Input } from '../input.ts';
import { assertImportable, type Ecosystem, type Pm2Options } from './ecosystem-file.ts';
import { RESULT_FD, type ScriptResult } from './script-runner.ts';
import { withReferences } from './secrets.ts';

/** Runs a JavaScript config once, and turns the values that it took from the environment into references. */
export function evaluate(input: Input, options: Pm2Options, note: Note): Ecosystem {
  const { config: plain, asked, copied, variables, envFiles } = runScript(input, options);
  assertImportable(plain, input);
  const source = [...input.lines, input.folder].join('\n');
  const fromFiles = readEnvFiles(envFiles, options.env);
  const known = { ...fromFiles, ...options.env };
  // A variable that the file sets itself will not be there to refer to.
  const ownNames = Object.keys(variables).filter(
    (name) => options.env[name] !== variables[name] && !(name in fromFiles),
  );
  const valuesOf = (names: readonly string[]): Environment =>
    Object.fromEntries(
      names
        .flatMap((name) => (ownNames.includes(name) ? [] : [[name, variables[name] ?? known[name]]]))
        .filter(([, value]) => value !== undefined),
    );
  const words = new Set(source.match(/\w+/g));
  const named = [...asked, ...copied.filter((name) => words.has(name))];
  const { config, suspects } = withReferences(plain, {
    asked: valuesOf([...named, ...Object.keys(fromFiles)]),
    copied: valuesOf(copied),
    source,
  });

  const noteAll = (names: readonly string[], message: string): void => {
    if (names.length > 0) note(`${listSome([...new Set(names)], 20)}: ${message}`);
  };
  const written = JSON.stringify(config) ?? '';
  const fixed = asked.filter((name) => words.has(name) && !written.includes(`\\u0000${name}\\u0000`));
  noteAll(
    fixed.filter((name) => name in variables),
    'what the file works out from this is fixed as it is now',
  );
  noteAll(
    fixed.filter((name) => !(name in variables)),
    'not set here, so the YAML has what the file gives without it; set it and import again, or write ${NAME:-default}',
  );
  noteAll(suspects, 'may hold a secret, and is written as it is; look before you commit the YAML');
  noteAll(ownNames, 'the file sets this in process.env; add it to "env"');
  return { config, envFiles, variables: { ...options.env, ...fromFiles } };
}

/** As with dotenv, the first file to set a variable wins. */
function readEnvFiles(files: readonly string[], env: Environment): Environment {
  return Object.assign({}, ...files.toReversed().map((file) => parseEnvFile(readSource(file), file, env).env));
}

const TIMEOUT_SECONDS = 20;

/** A process of its own keeps the file's output, timers and `process.exit` out of the import. */
function runScript(input: Input, { bundle, env }: Pm2Options): ScriptResult {
  const file = realpathSync(input.file);
  const { output, stderr, error } = spawnSync(
    process.execPath,
    ['-e', 'require(process.argv[1]).runAndReport()', bundle],
    {
      cwd: input.folder,
      env,
      input: file,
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
  throw failureAt({ file: input.file, line }, `cannot run this file: ${cause}${hint}`);
}
