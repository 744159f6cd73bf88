import { EXIT, Failure } from '../core/failure.ts';
import type { Environment } from '../core/spec.ts';
import { importCrontab } from './crontab/crontab.ts';
import { detectFormat, type Format } from './detect.ts';
import type { Draft } from './draft.ts';
import { finish } from './finish.ts';
import { failureAt, type Input } from './input.ts';
import { importPm2 } from './pm2/ecosystem.ts';
import { importProcfile } from './procfile.ts';
import { oneLine, renderYaml } from './render.ts';
import { shorten } from './shorten.ts';
import { importSupervisord } from './supervisord/supervisord.ts';

export interface ImportOptions {
  readonly from?: Format | undefined;
  /** PM2's `--env`. */
  readonly envName?: string | undefined;
  readonly env: Environment;
  /** The bundle that exports `probe`, for reading a JavaScript file in a process of its own. */
  readonly bundle: string;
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

  const short = shorten(finish(draft, options.env));
  const general = [...new Set(draft.notes), ...short.notes];
  const particular = short.entries.flatMap(({ name, notes }) => notes.map((note) => `${name}: ${note}`));
  return {
    yaml: renderYaml(`Imported from ${input.file}. What differs:`, { ...short, notes: general }),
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
