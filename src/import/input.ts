import { createReadStream } from 'node:fs';
import { dirname, relative, resolve } from 'node:path';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { Budget, MOST_FILE_BYTES } from '../config/budget.ts';
import { configFailure } from '../config/problems.ts';
import { NOT_UNICODE, readSource } from '../config/source.ts';
import type { Failure } from '../core/failure.ts';

export interface Input {
  /** As the user spelled it, or `stdin`. */
  readonly file: string;
  /** Absolute. */
  readonly folder: string;
  readonly lines: readonly string[];
  readonly budget: Budget;
}

export interface Place {
  readonly file: string;
  readonly line: number;
}

export function failureAt({ file, line }: Place, message: string): Failure {
  return configFailure([{ file, line, message }]);
}

export function readInput(file: string): Input {
  return toInput(file, readSource(file));
}

/** Also takes `-` and pipes, as in `crontab -l | …` and `<(crontab -l)`. */
export async function readArgument(file: string): Promise<Input> {
  if (!/^(?:-|\/dev\/(?:stdin|fd\/\d+))$/.test(file)) return readInput(file);
  const stream = file.startsWith('/dev/fd/') ? createReadStream(file) : process.stdin;
  const chunks: Buffer[] = [];
  let length = 0;
  for await (const chunk of stream) {
    chunks.push(chunk);
    length += chunk.length;
    if (length > MOST_FILE_BYTES) throw failureAt({ file: 'stdin', line: 1 }, 'this is over the limit of 1 MB');
  }
  return toInput('stdin', legacyHookDecode(Buffer.concat(chunks)));
}

const COMMENT = /(?:^|\s)(?:[;#]|\/\/|\/\*).*|^\s*\* [^*\d].*/;

function toInput(file: string, text: string): Input {
  const lines = text.split(/\r\n?|\n/);
  const broken = lines.findIndex((line) => line.includes('\0') || line.replace(COMMENT, '').includes(NOT_UNICODE.mark));
  if (broken >= 0) throw failureAt({ file, line: broken + 1 }, NOT_UNICODE.message);
  return { file, folder: dirname(resolve(file)), lines, budget: new Budget(file) };
}

/** The lines of a Procfile or crontab that are neither blank nor comments. */
export function statementsOf({ file, lines }: Input): { text: string; place: Place }[] {
  return lines
    .map((text, index) => ({ text: text.trim(), place: { file, line: index + 1 } }))
    .filter(({ text }) => text !== '' && !text.startsWith('#'));
}

/**
 * An absolute path as the YAML should have it. Only when the original is in the current folder is
 * it safe to assume that the YAML will lie beside it.
 */
export function portablePath(path: string, { folder }: Input): string {
  const inside = relative(folder, path) || '.';
  if (folder !== process.cwd() || !path.startsWith('/') || /^\.\.(?:\/|$)/.test(inside)) return path;
  return inside.startsWith('~') ? `./${inside}` : inside;
}
