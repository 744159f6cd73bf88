import { isDeepStrictEqual } from 'node:util';
import { isMap, isNode, isScalar, type Pair, type YAMLMap } from 'yaml';
import { attempt, EXIT, Failure } from '../core/failure.ts';
import { parseYaml, type YamlDocument } from './document.ts';
import { mappingOf } from './values.ts';

export interface NewEntry {
  readonly section: 'workers' | 'jobs';
  readonly name: string;
  readonly settings: object;
  /** `name: settings` in block style, indented by two spaces a level. */
  readonly yaml: string;
}

/** A config's text with one more worker or job. Text is only inserted, so every byte that was there stays. */
export function insertEntry(
  source: string,
  file: string,
  entry: NewEntry,
  { data, root }: YamlDocument = parseYaml(source, file),
): string {
  const { section, name, settings } = entry;
  const before = mappingOf(data);
  const names = [before.workers, before.jobs].flatMap((map) => Object.keys(mappingOf(map)));
  if (names.some((taken) => taken.normalize() === name.normalize()))
    throw new Failure(`${file} already has "${name}". Edit it there and run "tsup-ervisor reload".`, EXIT.usage);

  const [offset, added] = insertion(source.replace(/\r\n?/g, '\n'), root, entry);
  // In the source, a line break may be two characters.
  const at = (source.match(/\r\n|./gs) ?? []).slice(0, offset).join('').length;
  const newline = /\r\n?|\n/.exec(source)?.[0] ?? '\n';
  const text = source.slice(0, at) + added.replaceAll('\n', newline) + source.slice(at);

  const wanted = { ...before, [section]: { ...mappingOf(before[section]), [name]: settings } };
  const written = attempt(() => parseYaml(text, file).data);
  if (!isDeepStrictEqual(written, wanted))
    throw new Failure(
      `the way ${file} is written, an entry cannot be added without changing what else it means. Add this under "${section}" yourself:\n${entry.yaml.trimEnd()}`,
      EXIT.usage,
    );
  return text;
}

/** Where to insert what. */
function insertion(text: string, contents: unknown, { section, name, settings, yaml }: NewEntry): [number, string] {
  const root = isMap(contents) ? (contents as YAMLMap) : null;
  const pairs = root?.items ?? [];
  const index = pairs.findIndex(({ key }) => isScalar(key) && key.value === section);
  const value = pairs[index]?.value;
  if (isMap(value) && value.flow) return intoBraces(value, { [name]: settings });
  if (root?.flow) return intoBraces(root, { [section]: { [name]: settings } });

  const lineStart = (pair: Pair | undefined): number | undefined =>
    isNode(pair?.key) ? text.lastIndexOf('\n', pair.key.range?.[0]) + 1 : undefined;
  const indentOf = (pair: Pair | undefined): number | undefined => pair && text.slice(lineStart(pair)).search(/[^ ]/);
  const firstIn = (map: unknown): Pair | undefined => (isMap(map) && !map.flow ? map.items[0] : undefined);
  const margin = indentOf(pairs[0]) ?? 0;
  const sibling = firstIn(value) ?? pairs.map((pair) => firstIn(pair.value)).find(Boolean);
  const step = (indentOf(sibling) ?? margin + 2) - margin;
  const body = yaml.replace(/^(?: {2})*(?=.)/gm, (indent) => ' '.repeat(margin + step * (1 + indent.length / 2)));

  const end = (index < 0 ? undefined : lineStart(pairs[index + 1])) ?? /^\.\.\.\s/m.exec(`${text}\n`)?.index;
  const lines = text.slice(0, end).split(/(?<=\n)/);
  // Blank lines and comments at the margin belong to what follows the section.
  const isOutside = (line: string): boolean =>
    line.trim() === '' || (line.search(/[^ ]/) <= margin && /^ *#/.test(line));
  const above = lines.slice(0, index < 0 ? undefined : lines.findLastIndex((line) => !isOutside(line)) + 1).join('');
  const lineEnd = above === '' || above.endsWith('\n') ? '' : '\n';
  const heading = index < 0 ? `${root ? '\n' : ''}${' '.repeat(margin)}${section}:\n` : '';
  return [above.length, lineEnd + heading + body];
}

/** As JSON, so that a config that is JSON stays so. */
function intoBraces({ items, range }: YAMLMap, map: object): [number, string] {
  const pair = JSON.stringify(map, null, 1).replace(/\n */g, ' ').slice(2, -2);
  const last = items.at(-1)?.value;
  return isNode(last) ? [last.range?.[1] ?? 0, `, ${pair}`] : [(range?.[0] ?? 0) + 1, pair];
}
