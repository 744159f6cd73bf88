import { isatty } from 'node:tty';
import { Chalk, type ChalkInstance } from 'chalk';
import { codeOf, messageOf } from '../core/failure.ts';
import { plainText } from '../core/text.ts';

export function hasColour(fd: number): boolean {
  const { NO_COLOR, TERM } = process.env;
  return isatty(fd) && !NO_COLOR && TERM !== 'dumb';
}

function paintFor(fd: number): ChalkInstance {
  return new Chalk({ level: hasColour(fd) ? 1 : 0 });
}

/** For stdout. */
export const paint = paintFor(1);

const LABEL_COLOURS = [
  'cyan',
  'magenta',
  'green',
  'blue',
  'yellow',
  'cyanBright',
  'magentaBright',
  'blueBright',
] as const;

/** The same colour for a name wherever it shows. */
export function colourOf(name: string): ChalkInstance {
  const hash = [...name].reduce((sum, character) => (sum * 31 + (character.codePointAt(0) ?? 0)) % 65_521, 0);
  return paint[LABEL_COLOURS[hash % LABEL_COLOURS.length] ?? 'cyan'];
}

/** Whoever passes foreign text has made it plain first. A reader that has gone, such as `head`, is no error. */
export function write(stream: NodeJS.WriteStream, data: string | Buffer): void {
  if (stream.listenerCount('error') === 0) {
    stream.on('error', (error) => {
      if (codeOf(error) !== 'EPIPE') reportLostOutput(error);
    });
  }
  stream.write(data);
}

let hasLostOutput = false;

export function reportLostOutput(error: unknown): void {
  process.exitCode ||= 1;
  if (hasLostOutput) return;
  hasLostOutput = true;
  warn(`the output is incomplete: ${messageOf(error)}`);
}

export function print(text: string): void {
  write(process.stdout, `${text}\n`);
}

export function printJson(value: unknown): void {
  print(JSON.stringify(value, null, 2));
}

export function warn(message: string, prefix = 'error:'): void {
  const text = plainText(message);
  write(
    process.stderr,
    `${paintFor(2)[/^(note|warning):$/.test(prefix) ? 'yellow' : 'red'].bold(prefix)}${text.includes('\n') && prefix === 'error:' ? '\n' : ' '}${text}\n`,
  );
}
