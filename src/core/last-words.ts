const MOST_LINES = 20;
const MOST_CHARACTERS = 2048;
const KEPT_AT_EACH_END = 2;
/** The frames of a stack trace are indented in Node, Python and Symfony, and numbered in PHP. */
const FRAME = /^(?:[ \t]|#\d+ )/;

/** The end of a run's output. Where that is a long trace, its frames make room for the error that stands above them. */
export function lastWords(output: string): string[] {
  const lines = output.replace(/\n$/, '').split('\n');
  const fits = lines.length <= MOST_LINES && output.length <= MOST_CHARACTERS;
  const text = (fits ? lines : foldFrames(lines)).slice(-MOST_LINES).join('\n');
  const kept = text.slice(-MOST_CHARACTERS).split('\n');
  return kept.slice(text.length > MOST_CHARACTERS && kept.length > 1 ? 1 : 0);
}

function foldFrames(lines: readonly string[]): string[] {
  const blocks: string[][] = [];
  for (const line of lines.filter((one) => one.trim() !== '')) {
    const block = blocks.at(-1);
    if (block && FRAME.test(line) && FRAME.test(block[0] ?? '')) block.push(line);
    else blocks.push([line]);
  }
  return blocks.flatMap((block) => {
    const folded = block.length - 2 * KEPT_AT_EACH_END;
    return folded > 1 ? block.toSpliced(KEPT_AT_EACH_END, folded, `  … ${folded} more lines`) : block;
  });
}
