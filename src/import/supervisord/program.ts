import { didYouMean } from '../../config/nearest.ts';
import { type Environment, MOST_PROCESSES } from '../../core/spec.ts';
import { asUser, type DraftSettings, type Entry } from '../draft.ts';
import { acrossInstances, INSTANCE, isLiteral, type Template } from '../template.ts';
import { readCommand } from './command.ts';
import { type Expansions, withVariables } from './expansions.ts';
import type { Section } from './ini.ts';
import { SectionKeys } from './keys.ts';
import { readLog } from './logs.ts';
import { readStartAndStop } from './restarts.ts';
import { readSocket } from './socket.ts';

/** What `[supervisord]` gives to every program. */
export interface Shared {
  readonly env: Environment;
  readonly variables: Readonly<Record<string, Template>>;
  readonly directory: Template | undefined;
  readonly user: Template | undefined;
  readonly umask: string | undefined;
}

/** These matter only to event listeners and supervisorctl, and are often spelled out at their defaults. */
const LISTENER_KEY = /^(?:std(?:out|err)_(?:capture_maxbytes|events_enabled)|serverurl)$/;
const COMMON_KEYS =
  'command directory user numprocs environment autostart autorestart startsecs stopsignal stopwaitsecs';

/** One worker, or one for each process if `${WORKER_INSTANCE}` cannot replace `%(process_num)`. */
export function* importProgram(section: Section, groupName: string | undefined, shared: Shared): Generator<Entry> {
  const program = programName(section);
  const name = groupName === undefined ? program : `${groupName}:${program}`;
  const notes = new Set<string>();
  const values = new Map([
    ['program_name', program],
    ['group_name', groupName ?? program],
  ]);
  const base = withVariables({ values }, shared.variables);
  const keys = new SectionKeys(section, base, shared.env, (note) => notes.add(note));
  const isNumbered = [...section.options].some(
    ([key, { value }]) => !/^process_name$|_logfile$/.test(key) && value.includes('%(process_num)'),
  );
  const first = keys.integer('numprocs_start') ?? 0;
  const variableCount = isNumbered ? undefined : keys.variable('numprocs');
  const count = variableCount === undefined ? (keys.integer('numprocs') ?? 1) : 2;
  if (count > MOST_PROCESSES) keys.fail('numprocs', `${count} is over the limit of ${MOST_PROCESSES}`);
  values.set('numprocs', variableCount ?? String(count));
  if (keys.has('process_name') && (count > 1 || section.options.get('process_name')?.value !== '%(program_name)s'))
    notes.add('process_name: instances are named NAME.0, NAME.1 and so on');
  if (first !== 0 && !isNumbered) notes.add('numprocs_start: instances count from 0');

  const read = (processNumber: Expansions['processNumber'], instances: Template): DraftSettings => {
    keys.expansions = withVariables({ values, processNumber }, shared.variables);
    return readSettings(keys, shared, instances);
  };
  const numbers = Array.from({ length: count }, (_, index) => first + index);
  let fitsOneWorker = true;
  const settings = read((format) => {
    const template = acrossInstances(numbers.map(format));
    fitsOneWorker &&= template !== undefined;
    return template ?? INSTANCE;
  }, variableCount ?? String(count));
  noteUnread(keys);

  const entry = { section: 'workers', place: section, notes } as const;
  if (fitsOneWorker && ![settings.cwd, settings.user].some((text) => String(text).includes(INSTANCE)))
    return yield { ...entry, name, settings };
  notes.add('numprocs: a worker for each process, since ${WORKER_INSTANCE} cannot stand for this process_num');
  for (const number of numbers)
    yield { ...entry, name: `${name}-${number}`, settings: read((format) => format(number), '1') };
}

export function programName({ name }: Section): string {
  return name.slice(name.indexOf(':') + 1).trim();
}

function readSettings(keys: SectionKeys, shared: Shared, instances: Template): DraftSettings {
  const variables = keys.environment();
  if (!Object.keys(variables).every(isLiteral)) keys.fail('environment', 'the name of a variable must be plain text');
  keys.expansions = withVariables(keys.expansions, variables);
  const isFastCgi = keys.section.name.startsWith('fcgi-program:');
  return {
    command: readCommand(keys, shared.umask, isFastCgi),
    listen: isFastCgi ? readSocket(keys) : undefined,
    cwd: keys.text('directory') || shared.directory,
    ...asUser(keys.text('user') || shared.user),
    instances: instances === '1' ? undefined : instances,
    env: { ...shared.variables, ...variables },
    stdin: isFastCgi ? undefined : 'open',
    ...readStartAndStop(keys),
    ...(isFastCgi && { ready: undefined }),
    log: readLog(keys, instances !== '1'),
  };
}

function noteUnread(keys: SectionKeys): void {
  const unread = keys.unread().filter((key) => key !== 'priority');
  const forListeners = unread.filter((key) => LISTENER_KEY.test(key));
  if (forListeners.length > 0) keys.note(`${forListeners.join(', ')}: left out; there is no event or RPC protocol`);
  for (const key of unread.filter((other) => !forListeners.includes(other)))
    keys.note(`${key}: left out; supervisord has no such key either.${didYouMean(key, COMMON_KEYS.split(' '))}`);
  if ([...keys.section.options.values()].some(({ value }) => value.includes('%(host_node_name)')))
    keys.note('host_node_name: fixed at the name of this host');
}
