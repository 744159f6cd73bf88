import { plainText } from '../../core/text.ts';
import { COLOUR, truncate, widthOf } from '../render/table.ts';

const TAB_WIDTH = 8;

/** `truncate` for text with colours. All its codes stay, so each colour ends where it should. */
export function clip(line: string, width: number): string {
  if (widthOf(line) <= width) return line;
  let room = width;
  const clipPart = (part: string): string => {
    const kept = widthOf(part) < room ? part : truncate(`${part}  `, room);
    room = kept === part ? room - widthOf(part) : 0;
    return kept;
  };
  return line
    .split(COLOUR)
    .map((part, index) => (index % 2 === 1 ? part : clipPart(part)))
    .join('');
}

/** For paths, errors and other foreign text. */
export function plainLine(text: string): string {
  return oneLine(plainText(text));
}

/** Tabs and newlines would move the cursor by more than their measured width. */
export function oneLine(text: string): string {
  const [first = '', ...rest] = text.replaceAll('\n', ' ').split('\t');
  let column = widthOf(first);
  const spaced = rest.map((part) => {
    const gap = TAB_WIDTH - (column % TAB_WIDTH);
    column += gap + widthOf(part);
    return ' '.repeat(gap) + part;
  });
  return first + spaced.join('');
}
