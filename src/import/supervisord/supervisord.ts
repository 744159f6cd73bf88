import { resolve } from 'node:path';
import { globSync } from 'glob';
import { sizeOf } from '../../config/budget.ts';
import type { Environment } from '../../core/spec.ts';
import { type Draft, type Entry, importEach, leftOutNotes, type Note, type Reasons } from '../draft.ts';
import { type Input, readInput } from '../input.ts';
import { readUmask } from './command.ts';
import { withVariables } from './expansions.ts';
import { type Option, parseIni, type Section } from './ini.ts';
import { SectionKeys } from './keys.ts';
import { importProgram, programName, type Shared } from './program.ts';

const DEFAULT_PRIORITY = 999;

const LEFT_OUT: Reasons = [
  [/^\[(?:(?:unix|inet)_http_server\]|supervisorctl\]|rpcinterface:|ctlplugin:)/, 'the commands need no set-up'],
  [/^\[eventlistener:/, 'see "on_event", and "memory_limit" in place of memmon'],
  [/^\[(?!supervisord\]|(?:fcgi-)?program:|group:)/, 'supervisord ignores such a section too'],
];

export function importSupervisord(input: Input, env: Environment): Draft {
  const notes: string[] = [];
  const note: Note = (message) => notes.push(message);
  const sections = readSections(input, env, note);
  const main = sections.find(({ name }) => name === 'supervisord');
  const shared = readShared(main ?? { file: input.file, line: 1, name: 'supervisord', options: new Map() }, env, note);
  const keysOf = (section: Section): SectionKeys =>
    new SectionKeys(section, withVariables({ values: new Map() }, shared.variables), env, note);
  const priorityOf = (section: Section): number => keysOf(section).integer('priority', -Infinity) ?? DEFAULT_PRIORITY;

  const inGroups = sections
    .filter(({ name }) => name.startsWith('group:'))
    .flatMap((group) => membersOf(keysOf(group), sections).map((section) => ({ section, group })));
  const grouped = new Set(inGroups.map(({ section }) => section));
  const alone = sections.filter((section) => /^(?:fcgi-)?program:/.test(section.name) && !grouped.has(section));
  const programs = [...alone.map((section) => ({ section, group: undefined })), ...inGroups];
  input.budget.spend({ values: Object.keys(shared.variables).length * programs.length, bytes: 0 }, 'its variables');
  const imported = importEach(input, programs, ({ section, group }) =>
    importProgram(section, group && programName(group), shared),
  );
  const entries = programs
    .map(({ section, group }, index) => ({
      index,
      outer: priorityOf(group ?? section),
      inner: group ? priorityOf(section) : DEFAULT_PRIORITY,
    }))
    .sort((a, b) => a.outer - b.outer || a.inner - b.inner)
    .flatMap(({ index }) => imported[index] ?? []);

  const headings = sections.map(({ name }) => `[${name}]`);
  notes.push(...leftOutNotes(headings, LEFT_OUT));
  if (sections.some(({ options }) => options.has('priority')))
    note(
      'priority: gives only the order in this file. As in supervisord, no worker waits for another to start, but here all also stop at once; give "depends_on" to a worker that needs another until it has finished, such as a database',
    );
  return { entries, notes: entries.length > 0 ? [...notes, ...differingDefaults(entries)] : notes };
}

function readShared(section: Section, env: Environment, note: Note): Shared {
  const keys = new SectionKeys(section, { values: new Map() }, env, note);
  const shared = {
    env,
    variables: keys.environment(),
    // supervisord applies these two only as it becomes a daemon.
    ...(keys.flag('nodaemon')
      ? { directory: undefined, umask: undefined }
      : { directory: keys.text('directory'), umask: [readUmask(keys)].find((umask) => Number(umask) !== 22) }),
    user: keys.text('user'),
  };
  if (keys.has('nodaemon')) note('nodaemon: "start" stays in the foreground, and "start -d" does not');
  const unread = keys.unread();
  if (unread.length > 0) note(`[supervisord] ${unread.join(', ')}: left out; see "pid_file" and "log_dir"`);
  return shared;
}

function membersOf(keys: SectionKeys, sections: readonly Section[]): Section[] {
  const names =
    keys.parsed('programs', 'names of programs', (text) => text.match(/[^\s,]+/g) ?? undefined) ??
    keys.fail('programs', `[${keys.section.name}] needs this key`);
  const group = programName(keys.section);
  keys.note(`[${keys.section.name}]: its workers are named ${group}:NAME, so "restart '${group}:*'" restarts them all`);
  const unread = keys.unread().filter((key) => key !== 'priority');
  if (unread.length > 0) keys.note(`[${keys.section.name}] ${unread.join(', ')}: left out, as supervisord ignores it`);
  return names.map(
    (member) =>
      sections.find(({ name }) => name === `program:${member}` || name === `fcgi-program:${member}`) ??
      keys.fail('programs', `there is no [program:${member}]`),
  );
}

function differingDefaults(entries: readonly Entry[]): string[] {
  const notes = [
    'Unless a key says otherwise, a stop may take 5m (not 10s), a failing start is retried for ever (not 3 times), and 5 old logs are kept (not 10).',
    'The SUPERVISOR_* variables are not set; WORKER_NAME and WORKER_INSTANCE are.',
  ];
  if (entries.some(({ settings }) => settings.cwd === undefined))
    notes.push('With no "directory", a worker runs in the folder of this file, not where supervisord was started.');
  if (entries.some(({ settings }) => settings.user !== undefined))
    notes.push('user: HOME, USER and LOGNAME are those of the user, unless "env" sets them; supervisord left its own');
  return notes;
}

/** Only `*`, `?` and `[ ]` are special. */
const PYTHON_GLOB = { nobrace: true, noext: true, noglobstar: true };

/** The sections of a file and of those that it includes, each with the keys of `[DEFAULT]`. */
function readSections(input: Input, env: Environment, note: Note): Section[] {
  const sections = parseIni(input);
  const include = sections.get('include');
  sections.delete('include');
  for (const file of include ? includedFiles(new SectionKeys(include, { values: new Map() }, env, note), input) : []) {
    const included = readInput(file);
    input.budget.spend(sizeOf(included.lines), 'the files that it includes');
    parseIni(included, sections);
    if (sections.delete('include')) note(`[include] in ${file}: not followed, as in supervisord`);
  }
  const defaults = sections.get('DEFAULT')?.options ?? new Map<string, Option>();
  sections.delete('DEFAULT');
  input.budget.spend({ values: defaults.size * sections.size, bytes: 0 }, '[DEFAULT]');
  return [...sections.values()].map((section) => ({ ...section, options: new Map([...defaults, ...section.options]) }));
}

function includedFiles(keys: SectionKeys, { file: main, folder }: Input): string[] {
  const patterns =
    keys.parsed('files', 'names of files', (text) => text.match(/\S+/g) ?? undefined) ??
    keys.fail('files', '[include] needs this key');
  return patterns.flatMap((pattern) => {
    const files = globSync(pattern, { cwd: folder, absolute: true, nodir: true, ...PYTHON_GLOB }).sort();
    if (files.length === 0) keys.note(`[include]: no file matches ${pattern}`);
    return files.filter((file) => file !== resolve(main));
  });
}
