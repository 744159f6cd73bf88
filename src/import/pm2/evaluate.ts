import { parseEnvFile } from '../../config/env-file.ts';
import { readSource } from '../../config/source.ts';
import { Failure } from '../../core/failure.ts';
import type { Environment } from '../../core/spec.ts';
import { listSome } from '../../core/text.ts';
import type { ImportOptions } from '../convert.ts';
import type { Note } from '../draft.ts';
import type { Input } from '../input.ts';
import { conceal } from './conceal.ts';
import { type Ecosystem, rejectNul } from './ecosystem-file.ts';
import { followVariables, type Rerun } from './follow.ts';
import { runScript } from './run-script.ts';
import { markerOf } from './trace.ts';

/** Runs a JavaScript config, and keeps what it took from the environment out of the result. */
export function evaluate(input: Input, options: ImportOptions, note: Note): Ecosystem {
  const real = runScript(input, options, {});
  if (real instanceof Failure) throw real;
  rejectNul(real.config, input);
  const rerun: Rerun = (names, standIn) => {
    if (names.length === 0) return real;
    const result = runScript(input, options, Object.fromEntries(names.map((name) => [name, standIn(name)])));
    return result instanceof Failure ? undefined : result;
  };
  const { variables, envFiles } = real;
  const source = [...input.lines, input.folder].join('\n');
  const { config: traced, lost } = followVariables(real, rerun, source);

  const fromFiles = readEnvFiles(envFiles, options.env);
  const untraced = {
    ...fromFiles,
    ...Object.fromEntries(Object.entries(variables).filter(([name]) => lost.includes(name))),
  };
  const withheld = new Set<string>();
  const config = conceal(traced, rerun(lost, markerOf)?.config, {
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
    real.read.filter((name) => lost.includes(name) || (source.includes(name) && !isReferenced(name))),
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
