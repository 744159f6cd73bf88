import { isMap, isScalar, isSeq, type Node, type Scalar } from 'yaml';
import { QUOTED } from '../core/shell.ts';
import { hasComment } from './command-line.ts';

export interface Trap {
  readonly node: Node;
  readonly message: string;
}

/** Where YAML reads the variables or the command under a key as something other than they look. `text` is the file. */
export function findTraps(key: string, node: unknown, text: string): Trap[] {
  const trapsOf = (item: unknown, why: (scalar: Scalar, typed: string) => string | null): Trap[] => {
    const message = isScalar(item) && why(item, text.slice(item.range?.[0], item.range?.[1]));
    return message ? [{ node: item, message }] : [];
  };
  const after = (item: unknown): string => (isScalar(item) ? text.slice(item.range?.[1]).split('\n', 1)[0] : '') ?? '';
  // A worker may be named env, too.
  if (key === 'env' && isMap(node) && !node.has('command') && !node.has('script'))
    return node.items.flatMap(({ key: name, value }) =>
      value === null && node.flow
        ? trapsOf(name, () => 'inside { }, quote a value that has a comma, and put a space after each colon')
        : isEmpty(value) && /^: +[#&]\S/.test(after(name))
          ? trapsOf(name, () => LOST_VALUE)
          : trapsOf(value, (scalar, typed) => whyMisfolded(scalar, typed) ?? whyEndsInBreak(scalar, typed)),
    );
  if (!['command', 'args', 'interpreter'].includes(key)) return [];
  if (!isSeq(node))
    return trapsOf(node, (scalar, typed) =>
      scalar.type === 'PLAIN' && /(?:^|\s)--?\w[\w-]*=?$/.test(typed) && /^ #[^\s#]/.test(after(scalar))
        ? 'YAML takes this # for a comment: quote the whole value and the word in it, or put a space after the #'
        : (whyMisfolded(scalar, typed) ?? whyCommentedOut(scalar, typed) ?? whySwallowed(scalar, typed)),
    );

  const isSpaced = node.flow === true && text.slice(node.range?.[0], node.range?.[1]).includes(', ');
  return node.items.flatMap((item, index) =>
    trapsOf(item, (scalar, typed) => {
      const before = String(node.items[index - 1]);
      if (scalar.type !== 'PLAIN') {
        const isCode = /^(?:-\w*[cer]|--eval)$/.test(before);
        return (
          whyMisfolded(scalar, typed) ??
          (isCode ? (whyCommentedOut(scalar, typed) ?? whySwallowed(scalar, typed)) : whyEndsInBreak(scalar, typed))
        );
      }
      if (isEmpty(scalar) && (scalar.anchor || /^ *#\S/.test(after(scalar)))) return LOST_VALUE;
      if (/^--?\w[\w-]* /.test(typed))
        return 'each item is one argument: put the option and its value in two, or quote it';
      const end = scalar.range?.[1] ?? 0;
      const isOptionValue = /^-.*=/.test(typed) || (isSpaced && before.startsWith('-') && !typed.startsWith('-'));
      return isOptionValue && /^,\w/.test(text.slice(end, end + 2))
        ? 'inside [ ], quote an argument that has a comma, or put a space after the comma to begin another'
        : whyMisfolded(scalar, typed);
    }),
  );
}

const LOST_VALUE = 'YAML would leave this empty: quote a value that begins with # or &';

function isEmpty(node: unknown): boolean {
  return node === null || (isScalar(node) && node.type === 'PLAIN' && !node.source);
}

/** A line that ends in a command of the shell itself, which runs no program that follows it. */
const ENDS_IN_BUILT_IN =
  /(?:^|[;&|({]|\b(?:do|then|else) )\s*(\.|source|set|shopt|export|readonly|declare|typeset|local|unset|alias|unalias|umask|ulimit|trap|cd|pushd|hash|read|shift|wait|:)\s(?:[^;&|]|[<>]&)*$/;
/** An operator, an option, or only assignments and names in capitals. */
const CONTINUES = /^(?:[-+;&|)<>]|\d[<>]|(?:(?:\w+=[^\s;&|]*|[A-Z][A-Z\d_]*)(?:\s+|$|(?=[;&|])))+(?:$|[;&|]))/;

function whySwallowed({ type, value }: Scalar, typed: string): string | null {
  if (type === 'BLOCK_LITERAL') return null;
  const code = type?.startsWith('QUOTE') ? typed.slice(1, -1) : typed;
  const lines = code.split('\n').map((line) => line.trim());
  for (const [index, line] of lines.entries()) {
    const next = lines[index + 1];
    const [, name] = ENDS_IN_BUILT_IN.exec(line.replace(QUOTED, '_')) ?? [];
    if (name && next && !CONTINUES.test(next.replace(QUOTED, '_')) && String(value).includes(`${line} ${next}`))
      return `YAML joins these lines, so "${name}" would take the next as its arguments; write | to keep them apart, or end the line with &&`;
  }
  return null;
}

function whyMisfolded({ value, type }: Scalar, typed: string): string | null {
  const count = (within: string): number => within.split('\\ ').length;
  return type !== 'QUOTE_DOUBLE' && count(String(value)) > count(typed)
    ? 'YAML joins these lines itself, and would keep the \\ at the end of one; remove it'
    : null;
}

function whyEndsInBreak({ value }: Scalar, typed: string): string | null {
  return /^[>|]\d?\s/.test(typed) && /^[^\n]+\n$/.test(String(value))
    ? `YAML would end this value with a line break; write ${typed[0]}- for none, or ${typed[0]}+ to keep it`
    : null;
}

function whyCommentedOut({ type, value }: Scalar, typed: string): string | null {
  if (type !== 'BLOCK_FOLDED') return null;
  const lines = new Set(typed.split('\n').map((line) => line.trim()));
  const isJoined = (line: string): boolean => hasComment(line) && !lines.has(line.trim());
  const hasLater = hasComment(typed.trim().split('\n').slice(1, -1).join('\n'));
  return hasLater && String(value).split('\n').some(isJoined)
    ? 'YAML joins the lines under >, so a # would hide all that follows it; move the comment above the key'
    : null;
}
