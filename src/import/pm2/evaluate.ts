import { spawnSync } from 'node:child_process';
import { realpathSync } from 'node:fs';
import { basename } from 'node:path';
import { pathToFileURL } from 'node:url';
import { isMapping, mappingOf } from '../../config/values.ts';
import { codeOf } from '../../core/failure.ts';
import { SHORTEST_SECRET, secretsIn } from '../../core/secrets.ts';
import type { Environment } from '../../core/spec.ts';
import { listSome } from '../../core/text.ts';
import { type Note, SECRET_NOTE } from '../draft.ts';
import { failureAt, type Input } from '../input.ts';
import { appsOf, assertImportable, type Ecosystem, escapePattern, type Pm2Options, placeOf } from './ecosystem-file.ts';
import { filesOfAll, filesOfApp, readEnvFile, variablesOf } from './env-files.ts';
import { RESULT_FD, type ScriptResult } from './script-runner.ts';
import { withReferences } from './secrets.ts';

/** Runs a JavaScript config once, and turns the values that it took from the environment into references. */
export function evaluate(input: Input, options: Pm2Options, note: Note): Ecosystem {
  const { config: plain, asked, copied, variables, envFiles } = runScript(input, options);
  assertImportable(plain, input);
  const source = [...input.lines, input.folder].join('\n');
  const files = envFiles.map((path) => readEnvFile(path, options.env));
  const shared = filesOfAll(files, options.env, variables);
  const others = files.filter((file) => !shared.includes(file));
  const { apps } = appsOf(plain);
  const own = apps.map((app) => filesOfApp(others, keepChosenVariables(app, options.envName)));
  const fromFiles = variablesOf(shared);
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
    ofApps: new Map(apps.map((app, index) => [app, variablesOf(own[index] ?? [])])),
  });

  const noteAll = (names: readonly string[], message: string): void => {
    if (names.length > 0) note(`${listSome([...new Set(names)], 20)}: ${message}`);
  };
  const written = JSON.stringify(config) ?? '';
  for (const { path, env } of others) {
    const isWritten = (secret: string): boolean =>
      secret.length >= SHORTEST_SECRET &&
      written.includes(JSON.stringify(secret).slice(1, -1)) &&
      !source.includes(secret);
    const name = Object.keys(env).find((key) => secretsIn({ [key]: env[key] ?? '' }).some(isWritten));
    if (name !== undefined)
      throw failureAt(
        placeOf(input, new RegExp(escapePattern(basename(path)))),
        `the secret ${name} of ${path} would be written into the YAML, as an app has only a part of that file. Give the app's "env" all of the file unchanged, or take ${name} from process.env`,
      );
  }
  const fixed = asked.filter((name) => words.has(name) && !written.includes(`\\u0000${name}\\u0000`));
  noteAll(
    fixed.filter((name) => name in variables),
    'what the file works out from this is fixed as it is now',
  );
  noteAll(
    fixed.filter((name) => !(name in variables)),
    'not set here, so the YAML has what the file gives without it; set it and import again, or write ${NAME:-default}',
  );
  noteAll(suspects, SECRET_NOTE);
  noteAll(ownNames, 'the file sets this in process.env; add it to "env"');
  return { config, envFiles: own.map((ofApp) => [...shared, ...ofApp]), variables: { ...options.env, ...fromFiles } };
}

/** Removes from an app the variables that `--env` rules out, and returns those that it has. */
function keepChosenVariables(app: unknown, envName: string | undefined): Record<string, unknown> {
  if (!isMapping(app)) return {};
  const chosen = envName === undefined ? undefined : `env_${envName}`;
  for (const key of Object.keys(app))
    if (key.startsWith('env_') && key !== chosen && isMapping(app[key])) app[key] = {};
  const over = chosen !== undefined && mappingOf(app[chosen]);
  const base = mappingOf(app.env);
  for (const name of Object.keys(over)) delete base[name];
  return { ...base, ...over };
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
