import { spawnSync } from 'node:child_process';
import { realpathSync } from 'node:fs';
import { basename, resolve } from 'node:path';
import { QUOTED, scriptOf, TOKEN } from '../core/shell.ts';
import type { Environment } from '../core/spec.ts';
import { PREFIX, QUOTED_OR_COMMENT, splitWords } from './command-line.ts';
import { statOf, whyUnrunnable, whyUnwritable } from './runnable.ts';

/** After one of these, only running the script would tell what a name means, or whether it is reached. */
const BEYOND_READING = /^(?:\.|source|eval|alias|unset|function|if|for|while|until|case|exit|pushd|!|\[\[)$/;
const BUILT_IN =
  /^(?::|\[|test|echo|printf|true|false|export|set|shopt|trap|ulimit|umask|wait|read|command|type|hash|kill|pwd|shift|time|declare|readonly)$/;
/** Before `&&`, these decide whether the rest is reached. */
const GUARD = /^(?:(?:.*\/)?(?:test|\[|which)|command|type|hash)$/;

/** Why a command cannot work, as far as reading it shows. It looks into a shell's script, and past programs such as `nice`. */
export function whyCommandFails(argv: readonly string[], cwd: string, env: Environment): string | null {
  const [shell = '', option = ''] = argv;
  const script = scriptOf(argv);
  const direct = whyProgramFails(argv, cwd, env);
  // A login shell sets a PATH of its own.
  if (direct !== null || script === undefined || !/^-[eux]*c$/.test(option)) return direct;
  const [, required] =
    [...script.matchAll(/\$\{(\w+):?\?/g)].find(([, name = '']) => !(name in env) && !script.includes(`${name}=`)) ??
    [];
  if (required !== undefined) return `the variable ${required} is not set`;
  return whyUnreadable(shell, script) ?? whyUnknown(shell, script) ?? whyStepFails(script, cwd, env);
}

const verdicts = new Map<string, string | null>();

/** What `sh -n` lets through. Shells differ in which of these they know, so each has a script that succeeds in one that does. */
const EXTENSIONS: readonly (readonly [name: string, use: RegExp, probe: string])[] = [
  ['pipefail', /\bset [^;&|\n]*o pipefail/, 'set -o pipefail'],
  ['${NAME:0:4}', /\$\{\w+:[\d $(:]/, ': ${0:0:1}'],
  ['${NAME/a/b}', /\$\{\w+\//, ': ${0/a/b}'],
  ['${NAME^^}, ${!NAME} and arrays', /\$\{(?:!\w|#?\w+[\^,[])/, ': ${0^^}'],
  ['{1..3} and {a,b}', /(?<!\$)\{(?:\w+\.\.\w+|[\w./-]*(?:,[\w./-]*)+)\}/, 'set -- {1..2}; [ $# = 2 ]'],
  ['== in [ … ]', /(?:\[|\btest) [^;&|\n]* == /, '[ a == a ]'],
  ['shopt, declare and pushd', /(?:^|[;&|]) *(?:shopt|declare|pushd) /m, 'command -v shopt'],
];

function whyUnknown(shell: string, script: string): string | null {
  // Of quoted text, the shell reads only the variables in double quotes.
  const [code = ''] = script
    .replace(QUOTED_OR_COMMENT, (piece) =>
      piece.startsWith('"')
        ? `_${
            piece
              .replace(/\\./gs, '')
              .match(/\$\{[^}]*\}/g)
              ?.join('') ?? ''
          }`
        : '_',
    )
    .split('<<', 1);
  for (const [name, use, probe] of EXTENSIONS) {
    if (!use.test(code)) continue;
    const key = `${shell} -c ${probe}`;
    const cause = `${shell} does not know bash's ${name}; run it as [bash, -c, …], or begin a | block with #!/bin/bash`;
    if (!verdicts.has(key))
      verdicts.set(key, spawnSync(shell, ['-c', probe], { env: {}, timeout: 10_000 }).status ? cause : null);
    if (verdicts.get(key)) return cause;
  }
  return null;
}

function whyUnreadable(shell: string, script: string): string | null {
  const isBash = basename(shell.startsWith('/') ? realpathSync(shell) : shell) === 'bash';
  const bare = script.replace(QUOTED, '_');
  const [, bashism] = /(&>|(?<=^|[;&|]) *(?:exec )?(?:source|\[\[) )/m.exec(bare) ?? [];
  if (bashism && !isBash && !bare.includes('<<'))
    return `${shell} does not know bash's ${bashism.replace('exec', '').trim()}; write "> FILE 2>&1", ". FILE" and "[ … ]", or run it as [bash, -c, …]`;
  const key = `${shell} ${script}`;
  // With -n, a shell reads its script and runs nothing. Bash's syntax can change as the script runs.
  if (!verdicts.has(key) && !isBash) {
    const { status, stderr } = spawnSync(shell, ['-n'], { input: script, encoding: 'utf8', env: {}, timeout: 10_000 });
    verdicts.set(key, status ? `the shell cannot read this: ${stderr.trim().replace(/^.*?: \d+: /, '')}` : null);
  }
  return verdicts.get(key) ?? null;
}

function whyStepFails(script: string, folder: string, env: Environment): string | null {
  let cwd = folder;
  // An earlier program may create the files that a later one needs.
  let isFirst = true;
  for (const { words, outputs, end } of stepsOf(script)) {
    const at = words.findIndex((word) => !/^\w+=|^exec$/.test(word ?? ''));
    const [program, ...args] = at < 0 ? [] : words.slice(at);
    if (program === null || BEYOND_READING.test(program ?? '') || end === '||') return null;
    if (end === '&&' && GUARD.test(program ?? '')) return null;
    if (words.some((word) => /^PATH=/.test(word ?? ''))) return null;
    if (program === 'cd') {
      const operands = args.filter((arg) => !arg?.startsWith('-'));
      if (operands.length > 1) return 'cd takes one folder: put && before the next command';
      if (!operands[0]) return null;
      cwd = resolve(cwd, operands[0]);
      if (!statOf(cwd)?.isDirectory()) return isFirst ? `the folder ${cwd} does not exist` : null;
      continue;
    }
    const unwritable = isFirst ? outputs.map((file) => whyUnwritable(resolve(cwd, file), 'shell')).find(Boolean) : null;
    if (unwritable) return unwritable;
    if (program === undefined || BUILT_IN.test(program)) continue;
    const known = isFirst ? [program, ...args.map((arg) => arg ?? '$')] : [program];
    const cause = isFirst || !program.includes('/') ? whyProgramFails(known, cwd, env) : null;
    if (cause !== null || args.some((arg) => /^(?:install|ci|i|sync|add)$/.test(arg ?? ''))) return cause;
    isFirst &&= end === '|';
  }
  return null;
}

interface Step {
  /** Null for a word that the shell works out. */
  readonly words: (string | null)[];
  readonly outputs: string[];
  end: string;
}

/** The simple commands of a script, up to its first subshell, substitution or here-document. */
function* stepsOf(script: string): Generator<Step> {
  let step: Step = { words: [], outputs: [], end: '' };
  let redirection = '';
  const text = script.replaceAll('\\\n', '');
  const hasDocument = text.includes('<<');
  for (const { 0: token, index } of `${text}\n`.matchAll(TOKEN)) {
    if (token.startsWith('#') || /^\d*[<>]&/.test(token)) continue;
    const isSubstitution = /\$\(|`|\$\{[^}]*$/.test(token) || text.startsWith('$(', index + token.length - 1);
    if (isSubstitution) yield step;
    if (isSubstitution || /^[(){]/.test(token) || (hasDocument && token === '<')) return;
    if (/^[;|&\n]/.test(token)) {
      yield { ...step, end: token };
      step = { words: [], outputs: [], end: '' };
    } else if (/^\d*[<>]/.test(token)) {
      redirection = token;
    } else {
      const word = /^\w+=/.exec(token)?.[0] ?? splitWords(token)?.[0] ?? (token === '[' ? token : null);
      if (redirection === '') step.words.push(word);
      else if (word && redirection.includes('>')) step.outputs.push(word);
      redirection = '';
    }
  }
}

function whyProgramFails(argv: readonly string[], cwd: string, env: Environment): string | null {
  const at = argv.findIndex((word) => !PREFIX.test(word));
  const why = (words: readonly string[], scriptArg: number | null): string | null =>
    whyUnrunnable({ runtime: null, argv: words, scriptArg, cwd }, env.PATH);
  // An option of the prefix may take this word as its value, or change where programs are found.
  const isKnown =
    at >= 0 && argv[at] !== '$' && !argv.slice(0, at).some((word) => /^PATH=|^-(?!n$|\d|[cn]\d|[oe]L$)/.test(word));
  if (!isKnown) return why(argv, null);
  const [program = '', file = ''] = argv.slice(at);
  const runsFile =
    /^(?:php|python|node|ruby)[\d.]*$/.test(basename(program)) &&
    /^[^-\0][^\0]*\.(?:php|py|[cm]?js|rb)$|^artisan$/.test(file);
  return why(argv, null) ?? (runsFile ? why([program, resolve(cwd, file)], 1) : why([program], null));
}
