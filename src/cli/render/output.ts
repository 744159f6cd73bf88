import { Colours } from '../../core/colours.ts';
import { plainText } from '../../core/text.ts';
import { hasColour } from '../print.ts';

/** Makes lines of output safe for the terminal on this descriptor. Each label has its own colours. */
export function terminalLines(fd: number): (label: string, line: string) => string {
  if (!hasColour(fd)) return (_label, line) => plainText(line);
  const byLabel = new Map<string, Colours>();
  return (label, line) => {
    const colours = byLabel.get(label) ?? new Colours();
    byLabel.set(label, colours);
    return colours.line(line);
  };
}
