/** One escape, class, group opening, counted repeat or character of a regular expression. */
const TOKEN =
  /\\(?:k<[^>]*>|\d+|x[\da-fA-F]{2}|u[\da-fA-F]{4}|c[a-zA-Z]|.)|\[(?:\\.|[^\]\\])*\]|\(\?<?[=!]|\{\d+(?:,\d*)?\}|./gs;

function depthChange(token: string): number {
  return token.startsWith('(') ? 1 : token === ')' ? -1 : 0;
}

/**
 * A pattern that matches all that this one does, and perhaps more. It has no lookaround, backreference or counted
 * repeat, so it can be matched in linear time.
 */
export function loosened(pattern: string): string {
  let [result, skippedDepth] = ['', 0];
  for (const token of pattern.match(TOKEN) ?? []) {
    if (skippedDepth > 0) skippedDepth += depthChange(token);
    else if (token.startsWith('(?')) [result, skippedDepth] = [`${result}(?:)`, 1];
    else if (/^\\(k<|\d)/.test(token)) result += '(?:[^]*)';
    else result += /^\{\d/.test(token) ? '*' : token;
  }
  return result;
}

/** Any text that matches the pattern contains one of these, which may be empty. */
export function requiredTexts(pattern: string): string[] {
  const alternatives: string[][] = [['']];
  let depth = 0;
  for (const token of pattern.match(TOKEN) ?? []) {
    const texts = alternatives.at(-1) ?? [];
    const last = texts.pop() ?? '';
    const isLiteral = depth === 0 && /^(?:[^\\^$.|?*+()[{]|\\[^\w])$/.test(token);
    if (isLiteral) texts.push(last + token.at(-1));
    else texts.push(/^[?*{]/.test(token) ? last.slice(0, -1) : last, '');
    if (depth === 0 && token === '|') alternatives.push(['']);
    depth += depthChange(token);
  }
  return alternatives.map((texts) => texts.reduce((longest, text) => (text.length > longest.length ? text : longest)));
}
