import { randomBytes } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { bracketed, isWildcard } from '../core/address.ts';
import { attempt, cannotWrite } from '../core/failure.ts';
import { makeFolder } from '../os/folders.ts';
import { type ProcessId, readLiving, readProcess } from '../os/procfs.ts';
import { privateDir } from '../store/location.ts';

/** What the private state holds of one dashboard. It outlasts the process, so that an open page recovers by itself. */
export interface Access {
  readonly host: string;
  readonly port: number;
  readonly isReadOnly: boolean;
  readonly token: string;
  readonly process: ProcessId;
}

type Place = Pick<Access, 'host' | 'port' | 'isReadOnly'>;

const folderOf = (stateDir: string): string => join(privateDir(stateDir), 'web');

/** A token of its own for each port and mode: a read-only link must not open a dashboard that can act. */
function fileOf(stateDir: string, { port, isReadOnly }: Place): string {
  return join(folderOf(stateDir), `${port}${isReadOnly ? '-read-only' : ''}.json`);
}

function read(file: string): Access | undefined {
  const access = attempt((): Access => JSON.parse(readFileSync(file, 'utf8')));
  return /^[\w-]{43}$/.test(access?.token ?? '') ? access : undefined;
}

function write(stateDir: string, access: Access): Access {
  const file = fileOf(stateDir, access);
  const json = JSON.stringify(access);
  try {
    makeFolder(stateDir, 0o700);
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    writeFileSync(`${file}.new`, json, { mode: 0o600 });
    renameSync(`${file}.new`, file);
  } catch (error) {
    attempt(() => rmSync(`${file}.new`));
    if (!overwrite(file, json)) throw cannotWrite(file, error);
  }
  return access;
}

/** On most file systems, this needs no room. */
function overwrite(file: string, json: string): boolean {
  try {
    writeFileSync(file, json.padEnd(statSync(file).size), { flag: 'r+' });
    return true;
  } catch {
    return false;
  }
}

const newToken = (): string => randomBytes(32).toString('base64url');

/** Records that this process serves the place. If that fails, a token that exists is enough to serve with. */
export function claimAccess(stateDir: string, place: Place): Access {
  const { pid, startTime } = readProcess(process.pid) ?? { pid: process.pid, startTime: 0 };
  const earlier = read(fileOf(stateDir, place));
  const access: Access = { ...place, token: earlier?.token ?? newToken(), process: { pid, startTime } };
  if (!earlier) return write(stateDir, access);
  attempt(() => write(stateDir, access));
  return access;
}

/** Read for each request, so that a new one counts at once. */
export function currentToken(stateDir: string, access: Access): string {
  return (read(fileOf(stateDir, access)) ?? claimAccess(stateDir, access)).token;
}

function allAccesses(stateDir: string): Access[] {
  const names = (attempt(() => readdirSync(folderOf(stateDir))) ?? []).filter((name) => name.endsWith('.json'));
  return names.flatMap((name) => read(join(folderOf(stateDir), name)) ?? []);
}

export function runningDashboards(stateDir: string): Access[] {
  return allAccesses(stateDir).filter((access) => readLiving(access.process));
}

export function renewTokens(stateDir: string): void {
  for (const access of allAccesses(stateDir)) write(stateDir, { ...access, token: newToken() });
}

export function addressOf({ host, port }: Place): string {
  return `http://${isWildcard(host) ? '127.0.0.1' : bracketed(host)}:${port}/`;
}

/** A browser sends what follows `#` to no server, so no proxy can log it. */
export function linkOf(access: Access): string {
  return `${addressOf(access)}#token=${access.token}`;
}
