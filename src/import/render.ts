import { Document, Scalar, visit } from 'yaml';
import { plainText } from '../core/text.ts';
import type { YamlMap } from './finish.ts';
import type { WithDefaults } from './shared-defaults.ts';

const COMMENT_WIDTH = 100;
/** What a terminal would act on, or an editor take for a line break. YAML's own quoting lets some through. */
const UNPRINTABLE = /[^\P{Cc}\n]|[\u2028-\u202e\u2066-\u2069\ufeff]/gu;

export function renderYaml(title: string, { defaults, entries, notes }: WithDefaults): string {
  const blocks = [comment(title, '') + notes.map((note) => comment(`- ${note}`, '')).join('')];
  if (Object.keys(defaults).length > 0) blocks.push(toYaml({ defaults }));
  for (const section of ['workers', 'jobs']) {
    const bodies = entries
      .filter((entry) => entry.section === section)
      .map(
        ({ name, settings, notes: own }) =>
          own.map((note) => comment(`- ${note}`, '  ')).join('') +
          toYaml({ [name]: settings }).replace(/^(?=.)/gm, '  '),
      );
    if (bodies.length > 0) blocks.push(`${section}:\n${bodies.join('\n')}`);
  }
  return blocks.join('\n');
}

/** A note may quote the user's file, and must stay one harmless line. */
export function oneLine(note: string): string {
  return plainText(note).replace(/\s+/g, ' ');
}

function comment(text: string, indent: string): string {
  const lines = oneLine(text).match(new RegExp(`\\S.{0,${COMMENT_WIDTH}}(?= |$)|\\S+`, 'g')) ?? [];
  return lines.map((line, index) => `${indent}# ${index > 0 ? '  ' : ''}${line}\n`).join('');
}

export function toYaml(value: YamlMap): string {
  // The loader's schema: there `007` and `true` are text, and need no quotes.
  const document = new Document(value, { schema: 'failsafe', aliasDuplicateObjects: false });
  visit(document, {
    Seq(_, list) {
      list.flow = true;
    },
    Scalar(_, node) {
      const text = String(node.value);
      // Other readers take the first three for null, and the loader takes `<<` for a merge. Unquoted, it refuses `--a b`.
      if (/^(?:|~|null|<<)$|^-\S* |\n/i.test(text) || text.search(UNPRINTABLE) >= 0) node.type = Scalar.QUOTE_DOUBLE;
    },
  });
  return document
    .toString({ lineWidth: 0, flowCollectionPadding: false, doubleQuotedAsJSON: true })
    .replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}
