import { join } from 'node:path';
import { parseEnvFile } from '../config/env-file.ts';
import { isFile } from '../config/runnable.ts';
import { readSource } from '../config/source.ts';
import type { Environment } from '../core/spec.ts';
import { shellCommand } from './command.ts';
import { type Draft, type Entry, importEach } from './draft.ts';
import { failureAt, type Input, portablePath, statementsOf } from './input.ts';
import { reference } from './template.ts';

const PORTS = { first: 5000, step: 100 };

/** As foreman runs it: in the file's folder, with the `.env` there and a PORT for each process. */
export function importProcfile(input: Input, env: Environment): Draft {
  const envFile = join(input.folder, '.env');
  const fileEnv = isFile(envFile) ? parseEnvFile(readSource(envFile), envFile, env).env : undefined;
  const firstPort = Number(fileEnv?.PORT ?? env.PORT) || PORTS.first;
  const cwd = portablePath(input.folder, input);
  const seen = new Set<string>();

  const entries = importEach(input, statementsOf(input), ({ text, place }, index): Entry[] => {
    const [, name, command = ''] = /^([\w-]+)\s*:(.*)$/s.exec(text) ?? [];
    if (name === undefined) throw failureAt(place, 'expected NAME: COMMAND, or a comment that begins with #');
    if (seen.has(name)) throw failureAt(place, `"${name}" is given twice`);
    seen.add(name);
    const isRelease = name === 'release';
    const port = index === 0 ? reference('PORT', String(PORTS.first)) : String(firstPort + index * PORTS.step);
    return [
      {
        name,
        section: 'workers',
        place,
        settings: {
          command: shellCommand(command, place),
          cwd: cwd === '.' ? undefined : cwd,
          env_file: fileEnv && portablePath(envFile, input),
          stdin: 'open',
          ...(isRelease ? { restart: 'never', ready: 'exit' } : { env: { PORT: port } }),
        },
        notes: isRelease ? ['runs at each start and new release, and the others wait until it has succeeded'] : [],
      },
    ];
  }).flat();

  const notes = [
    'A process that exits is restarted, where foreman stops all the others. A stop may take 5m, not 5s.',
    'A Procfile has no counts, so each process has one instance. PS and DYNO are not set; WORKER_NAME is.',
  ];
  if (isFile(join(input.folder, '.foreman'))) notes.push('.foreman: not read; carry its formation over as "instances"');
  const after = entries.filter(({ name }) => name === 'release');
  const ordered = entries.map((entry) => (after.length === 0 || after.includes(entry) ? entry : { ...entry, after }));
  return { entries: ordered, notes: entries.length > 0 ? notes : [] };
}
