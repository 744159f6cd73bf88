import { execFile } from 'node:child_process';
import { basename } from 'node:path';
import { Failure } from '../../core/failure.ts';
import { tailOf } from './child.ts';

const PATIENCE_MS = 5000;
const COMPILE = 'import sys; compile(open(sys.argv[1], "rb").read(), sys.argv[1], "exec")';
/** An interpreter and its script, and the options that make it only parse that. */
const PARSERS: readonly (readonly [RegExp, readonly string[]])[] = [
  [/^php[\d.]* [^-].*\.php$/, ['-l']],
  [/^python[\d.]* [^-].*\.py$/, ['-c', COMPILE]],
  [/^node(js)? [^-].*\.[cm]?js$/, ['--check']],
];

/** A `process` handler cannot be run without a message, as it might do work. Its script can still be parsed. */
export function checkSyntax([file = '', script = '']: readonly string[]): Promise<void> {
  const [, options] = PARSERS.find(([pattern]) => pattern.test(`${basename(file)} ${script}`)) ?? [];
  if (!options) return Promise.resolve();
  return new Promise((resolve, reject) => {
    execFile(file, [...options, script], { timeout: PATIENCE_MS, encoding: 'buffer' }, (error, stdout, stderr) => {
      const output = Buffer.concat([stderr, stdout]);
      // A check that went wrong in another way says nothing about the script.
      if (!error || !/(Parse|Fatal) error|(Syntax|Indentation|Tab)Error/.test(output.toString())) return resolve();
      reject(new Failure(`Cannot start the handler ${script}: ${tailOf(output, 'error')}`));
    });
  });
}
