import { delimiter, resolve } from 'node:path';
import { isFile } from '../config/runnable.ts';

export function findProgram(name: string, searchPath = ''): string | undefined {
  return searchPath
    .split(delimiter)
    .filter(Boolean)
    .map((folder) => resolve(folder, name))
    .find(isFile);
}
