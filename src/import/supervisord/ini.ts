import { failureAt, type Input, type Place } from '../input.ts';

export interface Option extends Place {
  value: string;
  /** What `%(here)s` stands for. */
  readonly folder: string;
}

export interface Section extends Place {
  readonly name: string;
  readonly options: Map<string, Option>;
}

/**
 * The dialect of Python's configparser, which npm's INI parsers do not read: indented lines continue
 * a value, quotes mean nothing, and a comment begins after any space. A repeated section adds to the first.
 */
export function parseIni({ file, folder, lines }: Input, sections = new Map<string, Section>()): Map<string, Section> {
  let section: Section | undefined;
  let open: { option: Option; indent: number } | undefined;
  for (const [index, raw] of lines.entries()) {
    const place = { file, line: index + 1 };
    const text = raw.replace(/(?:^|\s)[;#].*/s, '').trim();
    if (text === '') continue;
    const indent = raw.search(/\S/);
    if (open && indent > open.indent) {
      open.option.value = `${open.option.value}\n${text}`.trim();
      continue;
    }

    const name = /^\[(.+)\]/s.exec(text)?.[1];
    if (name !== undefined) {
      section = sections.get(name) ?? { ...place, name, options: new Map() };
      sections.set(name, section);
      open = undefined;
      continue;
    }
    if (text.startsWith('[')) throw failureAt(place, 'the name of a section ends with ]');
    if (!section) throw failureAt(place, 'expected a section such as [program:NAME], or a comment that begins with ;');
    const [, key, value = ''] = /^([^=:]+)[=:](.*)$/s.exec(text) ?? [];
    if (key === undefined) throw failureAt(place, 'expected KEY=value; a line that continues a value is indented');
    open = { option: { ...place, folder, value: value.trim() }, indent };
    section.options.set(key.trim().toLowerCase(), open.option);
  }
  return sections;
}
