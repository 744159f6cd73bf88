import { readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { isFile } from '../../config/runnable.ts';
import type { Template } from '../template.ts';

type Variables = Readonly<Record<string, Template>>;

const MOST_FILES = 200;
const LOOPBACK = /^(?:127\.0\.0\.1|localhost)$/;
const LISTEN_CALL = /\.listen\(([^)]*)/g;

/** A script, with the files of the project that it loads. Undefined if it is not there, or is a program such as `next`. */
export function readSources(script: string | undefined): string | undefined {
  if (script === undefined || !isFile(script) || script.includes('/node_modules/')) return undefined;
  const files = new Set([script]);
  const texts: string[] = [];
  for (const file of files) {
    const text = readFileSync(file, 'latin1');
    if (texts.push(text) === MOST_FILES) break;
    for (const [, path = ''] of text.matchAll(/\b(?:require\(|from |import[ (])\s*['"](\.[^'"]*)['"]/g)) {
      const found = ['', '.js', '.ts', '/index.js'].map((ending) => resolve(dirname(file), path + ending)).find(isFile);
      if (found) files.add(found);
    }
  }
  return texts.join('\n');
}

/** Whether it may open a port at all. A framework may do so without a `listen` in the app's own code. */
export function mayListen(source: string | undefined): boolean {
  return source === undefined || /\.listen\(|createServer|\bport\b|\bserve|\.start\(/i.test(source);
}

/** The addresses that an app seems to listen on, as `listen` has them. */
export function findAddresses(source: string, args: string, env: Variables, cwd: string): Template[] {
  const calls = [...source.matchAll(LISTEN_CALL)].map(([, text = '']) => text);
  const addressOf = (port: Template, call: string): Template => {
    const hosts = [...call.matchAll(/['"`]([\w.]+)['"`]|\b(\w*host\w*)\b/gi)];
    const isLocal = hosts.some(([, text, name = '']) => LOOPBACK.test(text ?? env[name.toUpperCase()] ?? ''));
    return isLocal ? port : `[::]:${port}`;
  };
  const ownPortOf = (call: string): Template | undefined =>
    /^\s*(?:\{[^}]*\bport:\s*)?([1-9]\d{1,4})\b/.exec(call)?.[1] ?? env[/\benv\.(\w+_PORT)\b/.exec(call)?.[1] ?? ''];
  const others = calls.flatMap((call) => [ownPortOf(call) ?? []].flat().map((port) => addressOf(port, call)));
  const mainCall = calls.length === 0 ? '' : calls.find((call) => ownPortOf(call) === undefined);
  const dotenv = isFile(join(cwd, '.env')) ? readFileSync(join(cwd, '.env'), 'latin1') : '';
  const main =
    /(?:^| )(?:-p|--port)[ =](\d+)/.exec(args)?.[1] ??
    env.PORT ??
    // The app may load this itself, and the PORT that `listen` sets would win over it.
    /^\s*(?:export\s+)?PORT\s*=\s*["']?(\d+)/m.exec(dotenv)?.[1] ??
    /(?<![\w])port\b[^\n;]*?(?:\|\||\?\?)\s*["']?([1-9]\d{1,4})\b/i.exec(source)?.[1] ??
    (mainCall ? /\b(?:const|let|var)\s+port\s*=\s*([1-9]\d{1,4})\b/i.exec(source)?.[1] : undefined);
  return [
    ...new Set([...(main === undefined || mainCall === undefined ? [] : [addressOf(main, mainCall)]), ...others]),
  ];
}
