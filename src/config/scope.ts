import { homedir } from 'node:os';
import { resolve } from 'node:path';
import type { Account } from '../core/spec.ts';
import { parseCommandLine, whyMisread } from './command-line.ts';
import type { Report } from './problems.ts';

/** What the file as a whole gives to each worker and job in it. */
export interface Scope {
  readonly folder: string;
  readonly logDir: string;
  /** For the workers and jobs of another user. */
  logDirForOthers(): string;
  readonly redisUrl: string | null;
  readonly timezone: string | null;
  accountOf(user: string): Account | undefined;
}

/** Symlinks stay as they were spelled. */
export function absolutePath(folder: string, path: string): string {
  return resolve(folder, path.replace(/^~(?=\/|$)/, homedir));
}

/** The value of any `command` key as a program and its arguments. */
export function toArgv(command: string | string[], report: Report, path: readonly (string | number)[]): string[] {
  const argv = Array.isArray(command) ? command : parseCommandLine(command);
  const misread = typeof command === 'string' ? whyMisread(command) : null;
  if (argv === null) report(path, 'a quote is never closed');
  else if (misread !== null) report(path, misread);
  else if (!argv[0]) report(path, 'the program is missing');
  else if (/^[\u201c\u2018]/.test(argv[0])) report(path, 'use straight quotes, not curly ones');
  return argv ?? [];
}
