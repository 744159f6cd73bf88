import { quoteAll } from '../../config/problems.ts';
import { isMapping } from '../../config/values.ts';
import { EXIT, Failure } from '../../core/failure.ts';
import { type Draft, importEach } from '../draft.ts';
import { failureAt, type Input } from '../input.ts';
import { importApp } from './app.ts';
import { SCRIPT_ALIASES } from './app-keys.ts';
import { appsOf, childOf, type Ecosystem, type Pm2Options, parseData, placeOf } from './ecosystem-file.ts';
import { variablesOf } from './env-files.ts';
import { evaluate } from './evaluate.ts';

const DIFFERING_DEFAULTS = [
  'Unless a key says otherwise, a stop may take 5m (not 1.6s), a failing start is retried for ever, and logs are rotated at 50MB.',
  'process.send carries only "ready", and variables such as pm_id and name are not set; WORKER_NAME is.',
];

export function importPm2(input: Input, options: Pm2Options): Draft {
  const notes: string[] = [];
  const ecosystem: Ecosystem = /\.[cm]?js$/i.test(input.file)
    ? evaluate(input, options, (note) => notes.push(note))
    : { config: parseData(input), envFiles: [], variables: options.env };
  const { config, envFiles, variables } = ecosystem;

  const { appsKey, apps } = appsOf(config);
  if (!apps.every(isMapping) || (!appsKey && isMapping(config) && !Object.keys(config).some(isScriptKey)))
    throw failureAt(placeOf(input, /\bapps\b/), 'expected PM2\'s "apps": a list of maps, each with a "script"');
  const others = appsKey ? Object.keys(config ?? {}).filter((key) => key !== appsKey) : [];
  if (others.length > 0) notes.push(`${others.join(', ')}: left out; only the apps are imported`);
  if (envFiles.flat().length > 0)
    notes.push('env_file: the file loaded it; here its values win over inherited variables');

  const { envName: name } = options;
  const deployed = name === undefined ? undefined : childOf(childOf(childOf(config, 'deploy'), name), 'env');
  if (name !== undefined && deployed === undefined) assertProfile(name, apps, input);
  const entries = importEach(input, apps, (app, index) =>
    importApp(app, input, variables, envFiles[index] ?? [], { name, deployed }),
  ).flat();
  return {
    entries,
    notes: entries.length > 0 ? [...notes, ...DIFFERING_DEFAULTS] : notes,
    variables: { ...variables, ...variablesOf(envFiles.flat()) },
  };
}

function isScriptKey(key: string): boolean {
  return key === 'script' || SCRIPT_ALIASES.includes(key);
}

/** A mistyped name would quietly give production the development values. */
function assertProfile(name: string, apps: readonly object[], { file }: Input): void {
  const known = new Set(apps.flatMap(Object.keys).flatMap((key) => /^env_(.+)/.exec(key)?.[1] ?? []));
  if (known.has(name)) return;
  const next = known.size > 0 ? `It has ${quoteAll([...known])}.` : 'Leave out --env.';
  throw new Failure(`No app in ${file} has env_${name}. ${next}`, EXIT.usage);
}
