import { basename } from 'node:path';
import { failureAt, type Input, statementsOf } from './input.ts';

export type Format = 'supervisord' | 'pm2' | 'procfile' | 'crontab' | 'system-crontab';

type Signs = readonly (readonly [Format, RegExp])[];

const BY_NAME: Signs = [
  ['pm2', /\.(?:[cm]?js|json5?|ya?ml)$/i],
  ['procfile', /^procfile/i],
];
/** The first that fits any line decides. */
const BY_CONTENT: Signs = [
  ['supervisord', /^\[(?:supervisord|include|(?:program|group|eventlistener|fcgi-program):.*)\]/i],
  ['crontab', /^(?:[\d*]\S*\s+[\d*]\S*\s+\S|@[a-z]+\s)/],
  ['pm2', /^(?:[{[]$|\[?\s*\{|(?:- )?(?:apps|script):)/],
  ['procfile', /^[\w-]+\s*:/],
];
const BY_NAME_ALONE: Signs = [
  ['supervisord', /\.(?:conf|ini)$/i],
  ['crontab', /cron/i],
];

export function detectFormat(input: Input): Format {
  const first = (signs: Signs, texts: readonly string[]): Format | undefined =>
    signs.find(([, sign]) => texts.some((text) => sign.test(text)))?.[0];
  const name = [basename(input.file)];
  const statements = statementsOf(input);
  const texts = statements.map(({ text }) => text);
  const format = first(BY_NAME, name) ?? first(BY_CONTENT, texts) ?? first(BY_NAME_ALONE, name);
  if (format) return format;
  throw failureAt(
    statements[0]?.place ?? { file: input.file, line: 1 },
    statements.length === 0
      ? 'there is nothing to import'
      : 'this is not the start of a supervisord, PM2, Procfile or crontab file; if it is, name the format with --from',
  );
}
