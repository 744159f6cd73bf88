import { basename, delimiter, resolve } from 'node:path';
import { findAccount } from '../../config/accounts.ts';
import type { Environment } from '../../core/spec.ts';
import { findProgram } from '../command.ts';
import type { Note } from '../draft.ts';
import { failureAt, type Input, type Place, statementsOf } from '../input.ts';
import { NOT_A_NAME } from './command.ts';

export interface CronLine {
  readonly place: Place;
  readonly schedule: string;
  readonly user: string | undefined;
  readonly command: string;
  /** Those set above this line. */
  readonly variables: Environment;
}

const VARIABLE = /^(["']?)([^\s="'*@]+)\1\s*=\s*(.*)$/s;
const SCHEDULED = /^-?\s*(@\w+|[\d*~]\S*(?:\s+\S+){4})\s+(\S.*)$/s;
/** Each one starts a process. */
const MOST_LOOKUPS = 50;
/** cronie and the BSDs take these before the command. They are about cron's own mail and log. */
const OPTIONS = /^(?:-[nq]\s+)+/;
const WITH_USER = /^(\w[\w.-]*)\s+((?:-[nq]\s+)*[^\s-].*)$/s;
const SHELL_WORD = /^(?:cd|test|source|export|command|umask|ulimit|set|eval|time|if|for|while|until|case)$/;

/** `isSystem` says whether a user follows each schedule; undefined leaves that to the file's place and content. */
export function readLines(input: Input, isSystem: boolean | undefined, note: Note): CronLine[] {
  const lines: CronLine[] = [];
  const variables = new Map<string, string>();
  for (const { text, place } of statementsOf(input)) {
    const [, , name, value = ''] = VARIABLE.exec(text) ?? [];
    if (name !== undefined) {
      const quoted = /^(?:"([^"]*)"|'([^']*)')$/.exec(value);
      if (!quoted && /^["']/.test(value)) throw failureAt(place, `${name}: the quotes do not enclose the whole value`);
      variables.set(name, quoted ? value.slice(1, -1) : value);
      continue;
    }
    const [, schedule, command = ''] = SCHEDULED.exec(text) ?? [];
    if (schedule === undefined) throw failureAt(place, 'expected five time fields and a command, or NAME=value');
    if (/^[*?]\S*\s/.test(command)) throw failureAt(place, 'a crontab has five time fields, and this line has more');
    input.budget.spend({ values: variables.size, bytes: 0 }, 'the variables of each line', place.line);
    lines.push({ place, schedule, user: ownerOf(input), command, variables: Object.fromEntries(variables) });
  }
  const owned = (isSystem ?? looksLikeSystem(input, lines, note)) ? lines.map(withUser) : lines;
  if (owned.some(({ command }) => OPTIONS.test(command)))
    note('-n, -q: left out; nothing is mailed, and "on_event" can report job_failed');
  return owned.map((line) => ({ ...line, command: withoutOptions(line) }));
}

function withoutOptions({ command, place }: CronLine): string {
  const rest = command.replace(OPTIONS, '');
  if (rest.startsWith('-'))
    throw failureAt(place, `${rest.split(/\s/, 1)[0]} is an option of cron that has nothing like it here; remove it`);
  return rest;
}

function ownerOf({ file, folder }: Input): string | undefined {
  return /\/spool\/cron(?:\/crontabs|\/tabs)?$/.test(folder) ? basename(file) : undefined;
}

function looksLikeSystem({ file, folder }: Input, lines: readonly CronLine[], note: Note): boolean {
  if (resolve(file) === '/etc/crontab' || basename(folder) === 'cron.d') return true;
  const words = [...new Set(lines.map(({ command }) => WITH_USER.exec(command)?.[1]))];
  // Some accounts, such as mail, backup and sync, are named like programs.
  const searchPath = [process.env.PATH, lines.at(-1)?.variables.PATH].join(delimiter);
  const isUser = (word: string): boolean => findAccount(word) !== undefined && !findProgram(word, searchPath);
  if (!words.every((word) => word !== undefined)) return false;
  if (!words.slice(0, MOST_LOOKUPS).some(isUser)) {
    const isProgram = (word: string): boolean =>
      NOT_A_NAME.test(word) || SHELL_WORD.test(word) || findProgram(word, searchPath) !== undefined;
    const doubtful = lines.slice(0, MOST_LOOKUPS).find(({ command }) => {
      const [first = '', second = ''] = command.split(/\s+/).filter((word) => !word.startsWith('-'));
      return !isProgram(first) && (/^[/~$.([]|=/.test(second) || isProgram(second));
    });
    if (!doubtful) return false;
    throw failureAt(
      doubtful.place,
      `"${doubtful.command.split(/\s/, 1)[0]}" is neither a user nor a program on this host. If it is a user, give --from system-crontab; if not, --from crontab`,
    );
  }
  note('Read as a system crontab, with a user after each schedule. If it is not one, give --from crontab.');
  return true;
}

function withUser(line: CronLine): CronLine {
  const [, user, command = ''] = WITH_USER.exec(line.command) ?? [];
  if (user === undefined)
    throw failureAt(line.place, 'expected a user and a command; if the file has no users, give --from crontab');
  return { ...line, user, command };
}
