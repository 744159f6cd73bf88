import { TOKEN, unquote } from './shell.ts';
import type { Environment } from './spec.ts';

/** A command, in a crontab or a unit, that brings a supervisor up. Paths are as written there. */
export interface StartLine {
  readonly command: 'watchdog' | 'start' | 'apply';
  /** The absolute paths that it runs, such as Node's and this package's. */
  readonly programs: readonly string[];
  readonly config: string;
  readonly stateDir: string | undefined;
  readonly env: Environment;
}

const PROGRAM = /(^|\/)tsup-ervisor(\.cjs|@[^/]*)?$/;
const CRON_VARIABLE = /^\s*(\w+)\s*=\s*(["']?)(.*?)\2\s*$/;
const CRON_ENTRY = /^\s*-?(?:@\w+|[\d*]\S*(?:\s+\S+){4})\s+((?:\\.|[^%\\])*)/;

/** `home` is the HOME that cron sets. In a system crontab, `user` picks the lines that get it. */
export function startLinesInCrontab(crontab: string, home: string, user?: string): StartLine[] {
  const variables: Record<string, string> = {};
  return crontab.split('\n').flatMap((line) => {
    const [, name, , value = ''] = CRON_VARIABLE.exec(line) ?? [];
    if (name) variables[name] = value;
    const entry = CRON_ENTRY.exec(line)?.[1]?.replaceAll('\\%', '%');
    if (!entry || /\/(nologin|false)$/.test(variables.SHELL ?? '')) return [];
    const [, owner, command = ''] = user === undefined ? [entry, user, entry] : (/^(\S+)\s+(.*)/.exec(entry) ?? []);
    const env = { ...(owner === user && { HOME: home }), ...variables };
    return startLinesInShell(command, env.HOME ?? '/', env);
  });
}

/** `home` is for the unit of a user. */
export function startLinesInUnit(unit: string, home = '/'): StartLine[] {
  const valuesOf = (key: string): string[] =>
    [...unit.replaceAll('\\\n', ' ').matchAll(new RegExp(`^\\s*${key}\\s*=\\s*[-@+!:]*(.*)`, 'gm'))].map(
      ([, value = '']) => value.replace(/%([%h])/g, (_, letter) => (letter === 'h' ? home : '%')),
    );
  const cwd = valuesOf('WorkingDirectory').at(-1)?.trim().replace(/^~/, home) ?? home;
  return valuesOf('ExecStart').flatMap((line) => startLinesInShell(line.replaceAll('$$', '\\$'), cwd, {}));
}

/** Reads as much of a shell's language as people put in one line: quotes, variables, `cd`, lists and `sh -c`. */
function startLinesInShell(line: string, startIn: string, inherited: Environment): StartLine[] {
  if (!/tsup-ervisor|watchdog/.test(line)) return [];
  const env = { ...inherited };
  const startLines: StartLine[] = [];
  let cwd = startIn;
  let words: string[] = [];
  const tokens = [...(line.match(TOKEN) ?? []), ';'];
  for (const [index, token] of tokens.entries()) {
    const isRedirection = /^\d*[<>]/.test(token) || /^\d*[<>]+$/.test(tokens[index - 1] ?? '');
    if (/^[#;&|()\n]/.test(token)) {
      if (words[0] === 'cd') cwd = within(cwd, words[1] ?? env.HOME ?? '/');
      startLines.push(...startLinesIn(words, cwd, env));
      words = [];
    } else if (!isRedirection) {
      const word = unquote(token, env);
      const [, name, value = ''] = /^(\w+)=(.*)/s.exec(word) ?? [];
      if (name) env[name] = value;
      else words.push(word);
    }
  }
  return startLines;
}

function startLinesIn(words: readonly string[], cwd: string, env: Environment): StartLine[] {
  // The program may be a link of any name.
  const at = words.findIndex(
    (word, index) => PROGRAM.test(word) || (words[index + 1] === 'watchdog' && words[index + 2] === '-c'),
  );
  if (at < 0) {
    const script = words.find((_, index) => /^-\w*c$/.test(words[index - 1] ?? ''));
    return script === undefined ? [] : startLinesInShell(script, cwd, env);
  }
  const args = words.slice(at + 1).flatMap((word) => /^(--[\w-]+(?==)|-c(?=.))=?(.*)/s.exec(word)?.slice(1) ?? word);
  const take = (...flags: string[]): string | undefined => {
    const index = args.findIndex((arg) => flags.includes(arg));
    return index < 0 ? undefined : args.splice(index, 2)[1];
  };
  const config = within(cwd, take('-c', '--config') ?? (env.TSUP_ERVISOR_CONFIG || '.'));
  const stateDir = take('--state-dir') || env.TSUP_ERVISOR_STATE_DIR;
  const [command, ...rest] = args;
  if (command !== 'watchdog' && command !== 'start' && command !== 'apply') return [];
  if (rest.some((arg) => /^--(install|remove|print|systemd|dry-run|help)$/.test(arg))) return [];
  const programs = words
    .slice(0, at + 1)
    .filter((word, index) => word[0] === '/' && (index === at || /\/node$/.test(word)));
  return [{ command, programs, config, stateDir: stateDir ? within(cwd, stateDir) : undefined, env: { ...env } }];
}

function within(folder: string, path: string): string {
  return path.startsWith('/') ? path : `${folder}/${path}`;
}
