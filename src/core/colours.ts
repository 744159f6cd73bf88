import { plainText } from './text.ts';

// biome-ignore lint/suspicious/noControlCharactersInRegex: finding them is the point
const STYLE_SEQUENCE = /\x1b\[([\d;:]{0,100})m/;
/** One code, or a colour with its palette index or its red, green and blue. */
const CODE = /[345]8;(?:5;\d*|2;\d*;\d*;\d*)|[^;]+|(?<![^;])(?![^;])/g;
const COLOUR_CODE = /^(?:(?:[349]|10)[0-7]|[34]8(?:;5;\d{0,3}|;2(?:;\d{0,3}){3}|:[25](?::\d{0,3}){1,4}))$/;
/** Bold, dim, italic, underlined, inverse and struck out. Text may neither blink nor hide. */
const ATTRIBUTES = ['1', '2', '3', '4', '7', '9'];
const ENDS: Readonly<Record<string, readonly string[]>> = {
  22: ['1', '2'],
  23: ['3'],
  24: ['4'],
  27: ['7'],
  29: ['9'],
  39: ['foreground'],
  49: ['background'],
};
const RESET = '\x1b[0m';

/**
 * Makes one writer's lines safe for a terminal, as `plainText` does, but keeps their colours. A colour that a line leaves
 * on ends with that line and begins again with the writer's next, so it never reaches a label or another writer's text.
 */
export class Colours {
  /** The code that is in force, by what it sets. */
  private readonly style = new Map<string, string>();

  line(text: string): string {
    let [shown, inForce] = ['', ''];
    for (const [index, piece] of text.split(STYLE_SEQUENCE).entries()) {
      if (index % 2 === 1) for (const code of piece.match(CODE) ?? []) this.take(code.replace(/^0+/, ''));
      if (index % 2 === 1 || piece === '') continue;
      const wanted = [...this.style.values()].join(';');
      if (wanted !== inForce) shown += `${inForce && RESET}${wanted && `\x1b[${wanted}m`}`;
      inForce = wanted;
      shown += plainText(piece);
    }
    return `${shown}${inForce && RESET}`;
  }

  private take(code: string): void {
    if (code === '') this.style.clear();
    else if (COLOUR_CODE.test(code)) this.style.set(/^[39]/.test(code) ? 'foreground' : 'background', code);
    else if (ATTRIBUTES.includes(code)) this.style.set(code, code);
    else for (const ended of ENDS[code] ?? []) this.style.delete(ended);
  }
}
