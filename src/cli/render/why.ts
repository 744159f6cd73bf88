import { formatMoment } from '../../client/time.ts';
import { remarksOn } from '../../client/why.ts';
import { describeExit } from '../../core/describe-exit.ts';
import { labelOf } from '../../core/spec.ts';
import type { ExitRecord } from '../../core/status.ts';
import { plainText } from '../../core/text.ts';
import { paint } from '../print.ts';

/** `workerName` is null for a job, whose runs are not instances. */
export function renderExits(workerName: string | null, exits: readonly ExitRecord[]): string[] {
  return exits.flatMap((exit, index) => {
    const heading = [
      paint.dim(formatMoment(exit.at)),
      ...(workerName === null ? [] : [labelOf(workerName, exit.instance)]),
      (exit.failed ? paint.red : paint.reset)(plainText(describeExit(exit))),
    ];
    const isRepeat = exit.output.length > 0 && exit.output.join('\n') === exits[index - 1]?.output.join('\n');
    const output = isRepeat ? [paint.dim('(the same output)')] : exit.output.slice(index === 0 ? 0 : -3).map(plainText);
    return [
      '',
      heading.join('  '),
      ...remarksOn(exit).map((remark) => `  ${remark}`),
      ...output.map((line) => `  ${paint.dim('|')} ${line}`),
    ];
  });
}
