/** `/a/b/c` gives `/a` and `/a/b`. */
export function foldersAbove(path: string): string[] {
  return [...path.matchAll(/(?!^)\//g)].map(({ index }) => path.slice(0, index));
}
