/** `/a/b/c` gives `/a` and `/a/b`. */
export function foldersAbove(path: string): string[] {
  return [...path.matchAll(/(?!^)\//g)].map(({ index }) => path.slice(0, index));
}

/** The config's folder. `current` is the release link of every project, so there it is the folder above. */
export function projectName(configFile: string): string {
  const folders = configFile.split('/').slice(0, -1);
  return folders.findLast((name) => name !== 'current') || configFile;
}

export function isWithin(path: string, folder: string): boolean {
  return path === folder || path.startsWith(folder === '/' ? folder : `${folder}/`);
}
