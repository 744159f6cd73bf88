import type { Template } from '../template.ts';

const QUOTED = String.raw`'[^']*'|"(?:\\.|[^"\\])*"|\\.`;
const QUOTED_PIECE = new RegExp(QUOTED, 'gs');
const WORD = new RegExp(String.raw`(?:${QUOTED}|[^ \t\r\n'"\\])+`, 'gs');

/** Python's `shlex.split`: quotes and backslashes, and nothing else of a shell. Null if a quote is open. */
export function splitCommand(command: Template): Template[] | null {
  if (/['"\\]/.test(outsideQuotes(command))) return null;
  return (command.match(WORD) ?? []).map((word) =>
    word.replace(QUOTED_PIECE, (piece) => {
      if (piece.startsWith('\\')) return piece.slice(1);
      return piece.startsWith('"') ? piece.slice(1, -1).replace(/\\(["\\])/g, '$1') : piece.slice(1, -1);
    }),
  );
}

export function outsideQuotes(command: Template): Template {
  return command.replace(QUOTED_PIECE, '_');
}

const TOKEN = /#.*|"[^"]*"|'[^']*'|[\w/.+():\0-][\w/.+():\0'"-]*|[^ \t\r\n]/gu;

/** `A="1",B=2`, by supervisord's own rules. Null where it would refuse. */
export function splitEnvironment(text: Template): Record<string, Template> | null {
  const tokens = (text.match(TOKEN) ?? []).filter((token) => !token.startsWith('#'));
  if (tokens.includes('"') || tokens.includes("'")) return null;
  const pairs: [string, Template][] = [];
  for (let at = 0; at < tokens.length; at += 4) {
    const [name = '', equals, value] = tokens.slice(at, at + 3);
    if (equals !== '=' || value === undefined) return null;
    pairs.push([name, value.replace(/^['"]+|['"]+$/g, '')]);
  }
  return Object.fromEntries(pairs);
}
