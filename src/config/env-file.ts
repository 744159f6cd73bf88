import { parse } from 'dotenv';
import type { Environment } from '../core/spec.ts';
import { MOST_FILE_BYTES } from './budget.ts';
import { configFailure, MOST_PROBLEMS, type Problem } from './problems.ts';
import { NOT_UNICODE } from './source.ts';

// A quoted value may span lines. Whatever is not blank, a comment or an assignment lands in the last group.
const STATEMENT =
  /^[^\S\n]*(?:#.*|(?:export[^\S\n]+)?([\w.-]+)(?:[^\S\n]*=|:[^\S\n])[^\S\n]*('(?:\\'|[^'])*'(?=[^\S\n]*(?:#|$))|"(?:\\"|[^"])*"(?=[^\S\n]*(?:#|$))|`[^`]*`(?=[^\S\n]*(?:#|$)))?(.*)|(\S.*))$/gm;
const REFERENCE = /\\\$|\$\{(\w+)(?::-([^}]*))?(\})?/g;

/**
 * dotenv reads the values. It also passes over lines that it cannot read, and cuts `ab#cd` short
 * where shells do not, so those are reported here. No message repeats a value.
 */
export function parseEnvFile(
  source: string,
  file: string,
  inherited: Environment,
): { env: Environment; problems: Problem[]; substitutedBytes: number } {
  const text = source.replace(/\r\n?/g, '\n');
  const env: Record<string, string> = {};
  const problems: Problem[] = [];
  let line = 1;
  let counted = 0;
  let substitutedBytes = 0;
  for (const { 0: statement, 1: name, 2: quoted, 3: bare = '', 4: stray, index } of text.matchAll(STATEMENT)) {
    if (problems.length >= MOST_PROBLEMS) break;
    line += text.slice(counted, index).split('\n').length - 1;
    counted = index;
    const report = (message: string): number => problems.push({ file, line, message });
    if (stray !== undefined) report('expected NAME=value, or a comment that begins with #');
    if (name === undefined) continue;

    const value = parse(statement)[name] ?? '';
    if (value.includes(NOT_UNICODE.mark) || value.includes('\0')) report(`${name}: ${NOT_UNICODE.message}`);
    if (quoted === undefined) {
      if (/^["'`]/.test(bare)) report(`${name}: the quotes do not enclose the whole value`);
      else if (/^[\u201c\u2018]/.test(bare)) report(`${name}: use straight quotes, not curly ones`);
      else if (/^[^#]*[^\s#]#/.test(bare) || /^[^#]*=#/.test(statement))
        report(`${name}: quote a value that has # in it, or put a space before a comment`);
    }
    // Laravel, Compose and shells all expand ${NAME} and \" outside single quotes.
    const unescaped = quoted?.startsWith('"') ? value.replaceAll('\\"', '"') : value;
    env[name] = quoted?.startsWith("'")
      ? value
      : unescaped.replace(REFERENCE, (reference, other?: string, fallback?: string, end?: string) => {
          if (other === undefined) return '$';
          if (end === undefined) return reference.replaceAll('\\$', '$');
          const known = env[other] ?? inherited[other];
          const found = fallback === undefined ? known : known || fallback;
          if (found === undefined)
            report(`${name}: the variable ${other} is not set. For plain text, use single quotes.`);
          substitutedBytes += found?.length ?? 0;
          if (substitutedBytes > MOST_FILE_BYTES)
            throw configFailure([
              { file, line, message: 'with its variables written out, this is over the limit of 1 MB' },
            ]);
          return found ?? reference;
        });
  }
  return { env, problems, substitutedBytes };
}
