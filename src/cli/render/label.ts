import { labelOf, mostInstances, parseLabel, type Spec, SUPERVISOR_LABEL } from '../../core/spec.ts';
import { colourOf, paint } from '../print.ts';
import { pad, widthOf } from './table.ts';

/** What stands between the time and the text of a line of output. */
export function labelColumn(label: string, width: number): string {
  const colour = label === SUPERVISOR_LABEL ? paint.bold : colourOf(parseLabel(label).name);
  return ` ${colour(pad(label, width))} | `;
}

export function widestLabel(specs: readonly Spec[]): number {
  const labels = specs.map((spec) => labelOf(spec.name, Math.max(0, mostInstances(spec) - 1)));
  return labels.reduce((most, label) => Math.max(most, widthOf(label)), 0);
}
