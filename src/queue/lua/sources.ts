import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

/** The text of each Lua file, by its path from here. The build replaces this module with its value. */
export const LUA_SOURCES: Readonly<Record<string, string>> = Object.fromEntries(
  readdirSync(import.meta.dirname, { recursive: true, encoding: 'utf8' })
    .filter((path) => path.endsWith('.lua'))
    .map((path) => [path, readFileSync(join(import.meta.dirname, path), 'utf8')]),
);
