import { basename } from 'node:path';
import { EXIT, Failure } from '../core/failure.ts';
import { importCrontab } from './crontab/crontab.ts';
import type { Draft } from './draft.ts';
import { finish } from './finish.ts';
import { failureAt, type Input, statementsOf } from './input.ts';
import type { Pm2Options } from './pm2/ecosystem-file.ts';
import { importPm2 } from './pm2/pm2.ts';
import { importProcfile } from './procfile.ts';
import { oneLine, renderYaml } from './render.ts';
import { extractDefaults } from './shared-defaults.ts';
import { importSupervisord } from './supervisord/supervisord.ts';

export interface ImportOptions extends Pm2Options {
  readonly from?: Format | undefined;
}

/** The supervisor.yaml for another tool's file, and the notes that it has as comments. */
export function convert(input: Input, options: ImportOptions): { yaml: string; notes: string[] } {
  const format = options.from ?? detectFormat(input);
  if (options.envName !== undefined && format !== 'pm2')
    throw new Failure(`--env is for PM2 files, and ${input.file} is a ${format} file.`, EXIT.usage);
  const draft = draftOf(format, input, options);
  if (draft.entries.length === 0) {
    const reasons = draft.notes.map((note) => `\n  ${oneLine(note)}`).join('');
    throw failureAt({ file: input.file, line: 1 }, `there is nothing to import${reasons}`);
  }

  const shared = extractDefaults(finish(draft, options.env));
  const general = [...new Set(draft.notes), ...shared.notes];
  const particular = shared.entries.flatMap(({ name, notes }) => notes.map((note) => `${name}: ${note}`));
  return {
    yaml: renderYaml(`Imported from ${input.file}. What differs:`, { ...shared, notes: general }),
    notes: [...general, ...particular].map(oneLine),
  };
}

function draftOf(format: Format, input: Input, options: ImportOptions): Draft {
  switch (format) {
    case 'supervisord':
      return importSupervisord(input, options.env);
    case 'pm2':
      return importPm2(input, options);
    case 'procfile':
      return importProcfile(input, options.env);
    case 'crontab':
      return importCrontab(input, options.from === undefined ? undefined : false);
    case 'system-crontab':
      return importCrontab(input, true);
  }
}

export type Format = 'supervisord' | 'pm2' | 'procfile' | 'crontab' | 'system-crontab';

type Signs = readonly (readonly [Format, RegExp])[];

const BY_NAME: Signs = [
  ['pm2', /\.(?:[cm]?js|json5?|ya?ml)$/i],
  ['procfile', /^procfile/i],
];
/** The first that fits any line decides. */
const BY_CONTENT: Signs = [
  ['supervisord', /^\[(?:supervisord|include|(?:program|group|eventlistener|fcgi-program):.*)\]/i],
  ['crontab', /^-?\s*(?:[\d*~]\S*\s+[\d*~]\S*\s+\S|@[a-z]+\s)/],
  ['pm2', /^(?:[{[]$|\[?\s*\{|(?:- )?(?:apps|script):)/],
  ['procfile', /^[\w-]+\s*:/],
];
const BY_NAME_ALONE: Signs = [
  ['supervisord', /\.(?:conf|ini)$/i],
  ['crontab', /cron/i],
];

function detectFormat(input: Input): Format {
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
