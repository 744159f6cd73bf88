import { readFileSync, statSync } from 'node:fs';
import { basename } from 'node:path';
import { type ProcessInfo, readStrings, unlessGone } from './procfs.ts';

/**
 * Programs that run one command and end with it. Given a signal themselves, they variously kill the command
 * after two seconds, signal it twice, signal its helpers too, keep the signal, or take its output with them.
 */
const RELAY =
  /^(su|runuser|sudo|doas|script|timeout|time|strace|ltrace|flock|setsid|unshare|nsenter|tini(-static)?|docker-init|dumb-init|catatonit|npm|npx|pnpm|yarn)( |$)/;
/** The same, as the script of an interpreter. */
const RELAY_SCRIPT = /\/(yarn|pnpm|composer|chronic|tsx|tsx\/dist\/cli)(\.[cm]?js)?$|(^|\/)composer\.phar$/;
const SHELL = /^-?(ba|da|a|z|m?k)?sh$/;
/** After any `cd DIR &&`, one command or pipeline: nothing is left to run when that ends. */
const ONE_PIPELINE = /^(cd [^;&|\n]+&&)?([<>]&|\|(?!\|)|[^;&|()`\n])*$/;

/** See `WrapperKind` in the core. */
export function wrapperKind({ pid, hasTerminal }: ProcessInfo): 'relay' | 'plain shell' | 'shell' | null {
  const [title = '', ...args] = readStrings(pid, 'cmdline');
  // npm puts its arguments, which may be paths, in its title.
  const program = RELAY.test(title) ? title : basename(title);
  // Told to turn one signal into another, it must get the signal.
  if (program === 'dumb-init' && /^(-r|--rewrite)/.test(args.find((arg) => !/^-[cv]$/.test(arg)) ?? '')) return null;
  // As in `php -d memory_limit=-1 composer.phar`.
  const afterOptions = args.find((arg, index) => !arg.startsWith('-') && !/^-[cdr]$/.test(args[index - 1] ?? ''));
  if (RELAY.test(program) || RELAY_SCRIPT.test(afterOptions ?? '')) return 'relay';
  if (!SHELL.test(program)) return null;
  const operand = args.find((arg) => !arg.startsWith('-')) ?? '';
  const hasCommand = args.some((arg) => /^-\w*c\w*$/.test(arg));
  const script = hasCommand ? operand : readScript(operand.startsWith('/') ? operand : `/proc/${pid}/cwd/${operand}`);
  if (script === null || /\btrap\b/.test(script)) return 'shell';
  const isOnePipeline = hasCommand && ONE_PIPELINE.test(script.trim()) && !/(^|&&)\s*(\.|source|eval)\s/.test(script);
  // On a terminal, as under `script`, its death would hang up on its command.
  return isOnePipeline || hasTerminal ? 'relay' : 'plain shell';
}

function readScript(path: string): string | null {
  return unlessGone(() => (statSync(path).isFile() ? readFileSync(path, 'latin1') : null));
}
