import {
  Composer,
  type CST,
  isAlias,
  isMap,
  isNode,
  isPair,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  type Node,
  type Pair,
  Parser,
  type YAMLMap,
} from 'yaml';
import { Budget, type Size } from './budget.ts';
import { configFailure, MOST_PROBLEMS, type Path, type Problem } from './problems.ts';
import { isMapping } from './values.ts';
import { findTraps } from './yaml-traps.ts';

export interface YamlDocument {
  /** What aliases point to is shared, not copied. */
  readonly data: unknown;
  /** Its offsets count each line break as one character. */
  readonly root: Node | null;
  /** The line of the deepest part of the path that exists, and whether all of it does. */
  find(path: Path): { line: number; exact: boolean };
}

export const MOST_DEPTH = 50;
export const TOO_DEEP = `this is nested over the limit of ${MOST_DEPTH} levels`;

/** By default every scalar is the string that was typed: `007` stays `007`. The `core` schema has numbers and booleans. */
export function parseYaml(
  source: string,
  file: string,
  budget = new Budget(file),
  schema: 'failsafe' | 'core' = 'failsafe',
): YamlDocument {
  const text = source.replace(/\r\n?/g, '\n');
  const lineCounter = new LineCounter();
  const lineAt = (offset = 0): number => lineCounter.linePos(offset).line;
  const problems = new Map<number, Problem>();
  const report: ReportAt = (offset, message) => {
    const line = lineAt(offset);
    if (!problems.has(line)) problems.set(line, { file, line, message });
    if (problems.size >= MOST_PROBLEMS) throw configFailure([...problems.values()]);
  };

  const root = compose(text, schema, lineCounter, report);
  // Text pasted from a web page sets off errors that are far from their cause.
  const pasted = problems.size > 0 && /^```|^ *\u00a0|:\u00a0/m.exec(text);
  if (pasted) {
    const message = pasted[0] === '```' ? 'remove the ``` lines around the YAML' : NO_BREAK;
    throw configFailure([{ file, line: text.slice(0, pasted.index).split('\n').length, message }]);
  }
  const converter = new Converter(budget, lineAt, report, (key, node) => {
    // Another tool's file means what that tool read in it.
    if (schema === 'failsafe')
      for (const trap of findTraps(key, node, text)) report(trap.node.range?.[0], trap.message);
  });
  const data = problems.size === 0 && converter.convert(root, 0);
  if (problems.size > 0) throw configFailure([...problems.values()]);
  return {
    data,
    root,
    find(path) {
      let [node, offset] = [root as unknown, root?.range?.[0]];
      for (const part of path) {
        const child = childOf(converter.targets, node, part);
        if (!child) return { line: lineAt(offset), exact: false };
        [node, offset] = [child.value, child.at.range?.[0]];
      }
      return { line: lineAt(offset), exact: true };
    },
  };
}

type ReportAt = (offset: number | undefined, message: string) => void;

/** Each takes hundreds of bytes to parse. A megabyte of ordinary YAML has fewer. */
const MOST_TOKENS = 500_000;
const MOST_SYNTAX_ERRORS = 20;
const NO_BREAK = 'this has a no-break space; type a plain one';
const QUOTE_SCHEDULE = 'quote the schedule, as in schedule: "*/5 * * * *"';

/** The library's `parseDocument` in its steps, so that it can give up early on what is too deep or all errors. */
function compose(text: string, schema: string, lineCounter: LineCounter, report: ReportAt): Node | null {
  const stop = new Error();
  let errors = 0;
  const onError = (offset: number, code: string, message: string): void => {
    const line = text.slice(text.lastIndexOf('\n', offset - 1) + 1).split('\n', 1)[0] ?? '';
    if (++errors > MOST_SYNTAX_ERRORS) throw stop;
    report(offset, explain(code, line.slice(0, 1000)) ?? message);
  };
  function* tokens(): Generator<CST.Token> {
    const parser = new Parser(lineCounter.addNewLine);
    lineCounter.addNewLine(0);
    let count = 0;
    for (const lexeme of new Lexer().lex(text)) {
      for (const token of parser.next(lexeme)) {
        if (token.type === 'error') onError(token.offset, '', `${token.message}: ${JSON.stringify(token.source)}`);
        else yield token;
      }
      count += 1;
      if (parser.stack.length <= MOST_DEPTH && count <= MOST_TOKENS) continue;
      report(parser.offset, count > MOST_TOKENS ? 'this is over the limit of 500,000 YAML tokens' : TOO_DEEP);
      throw stop;
    }
    yield* parser.end();
  }

  // The library's own check for repeated keys takes quadratic time.
  const composer = new Composer({ schema, merge: true, uniqueKeys: false });
  // It would otherwise build an Error for each of a million stray commas.
  Object.assign(composer, {
    onError(at: number | number[] | { offset: number }, code: string, message: string, isWarning?: boolean) {
      if (!isWarning)
        onError(typeof at === 'number' ? at : Array.isArray(at) ? (at[0] ?? 0) : at.offset, code, message);
    },
  });
  try {
    const [first, second] = composer.compose(tokens(), true, text.length);
    if (second) report(second.range[0], 'only one YAML document is allowed; remove the "---"');
    return first?.contents ?? null;
  } catch (error) {
    if (error !== stop) throw error;
    return null;
  }
}

function explain(code: string, line: string): string | undefined {
  if (/\b(?:schedule|restart_at):\s*[*@]/.test(line)) return QUOTE_SCHEDULE;
  if (/(?<!["'])\[[\da-f:]*\]:\d/i.test(line)) return 'quote an IPv6 address: "[::1]:3000"';
  if (code === 'TAB_AS_INDENT') return 'YAML is indented with spaces, not tabs';
  if (code === 'BLOCK_AS_IMPLICIT_KEY')
    return 'check the indentation of the next line, and quote any value that has ": " in it';
  if (/[[{].*(?<!["'])\$\{/.test(line)) return 'inside [ ] or { }, quote a value that has ${…} in it';
  return undefined;
}

interface Anchor {
  readonly node: Node;
  /** Undefined while the node is still being read. */
  read?: { readonly value: unknown; readonly size: Size; readonly height: number };
}

/** Turns nodes into data in one pass. The library's `toJS` searches the document for each alias, and miscounts their cost. */
class Converter {
  /** The node that each alias stands for. */
  readonly targets = new Map<unknown, Node>();
  private readonly anchors = new Map<string, Anchor>();
  private deepest = 0;

  constructor(
    private readonly budget: Budget,
    private readonly lineAt: (offset?: number) => number,
    private readonly report: ReportAt,
    private readonly inspect: (key: string, node: unknown) => void,
  ) {}

  convert(node: unknown, depth: number): unknown {
    if (isPair(node)) return this.toObject([node], undefined, depth);
    if (!isNode(node)) return null;
    const offset = node.range?.[0];
    if (isAlias(node)) return this.follow(node, node.source, depth);
    if (node.tag && !node.tag.startsWith('tag:')) this.report(offset, 'quote a value that begins with !');

    if (isScalar(node) && node.type === 'PLAIN' && /^[\w-]+:\u00a0/.test(node.source ?? ''))
      this.report(offset, NO_BREAK);

    const anchor: Anchor = { node };
    if (node.anchor) this.anchors.set(node.anchor, anchor);
    const [before, deepest] = [this.budget.spent, this.deepest];
    this.deepest = depth;
    this.budget.spend({ values: 1, bytes: isScalar(node) ? (node.source?.length ?? 0) : 0 }, 'its aliases');
    const value = isScalar(node)
      ? node.value
      : isSeq(node)
        ? node.items.map((item) => this.convert(item, depth + 1))
        : this.toObject(node.items, offset, depth);
    const { values, bytes } = this.budget.spent;
    const size = { values: values - before.values, bytes: bytes - before.bytes };
    anchor.read = { value, size, height: this.deepest - depth };
    this.deepest = Math.max(deepest, this.deepest);
    return value;
  }

  private follow(alias: Node, name: string, depth: number): unknown {
    const offset = alias.range?.[0];
    const { node, read } = this.anchors.get(name) ?? {};
    if (name.startsWith('/') && !node) this.report(offset, QUOTE_SCHEDULE);
    else if (!node) this.report(offset, `there is no anchor &${name} above; quote a value that begins with *`);
    else if (!read) this.report(offset, `*${name} is used inside itself`);
    else if (depth + read.height > MOST_DEPTH) this.report(offset, TOO_DEEP);
    else {
      this.targets.set(alias, node);
      this.deepest = Math.max(this.deepest, depth + read.height);
      this.budget.spend(read.size, 'its aliases', this.lineAt(offset));
      return read.value;
    }
    return null;
  }

  /** A key of the map itself wins over `<<`, and an earlier merged map over a later one. */
  private toObject(pairs: readonly Pair[], offset: number | undefined, depth: number): object {
    const entries = new Map<string, unknown>();
    const own = new Set<string>();
    for (const { key, value } of pairs) {
      if (!isScalar(key)) {
        this.report(offset, 'a key must be plain text; quote a value that begins with {');
      } else if (typeof key.value === 'symbol') {
        for (const merged of [this.convert(value, depth + 1)].flat()) {
          if (!isMapping(merged)) this.report(key.range?.[0], '<< takes a map, or a list of maps');
          else for (const name of Object.keys(merged)) if (!entries.has(name)) entries.set(name, merged[name]);
        }
      } else {
        const name = String(key.anchor || key.tag ? this.convert(key, depth) : key.value);
        if (own.has(name)) this.report(key.range?.[0], `"${key.source}" is given twice`);
        own.add(name);
        this.budget.spend({ values: 0, bytes: name.length }, 'its aliases');
        entries.set(name, this.convert(value, depth + 1));
        this.inspect(name, this.targets.get(value) ?? value);
      }
    }
    return Object.fromEntries(entries);
  }
}

function childOf(
  targets: ReadonlyMap<unknown, Node>,
  parent: unknown,
  part: string | number,
): { at: Node; value: unknown } | undefined {
  const node = targets.get(parent) ?? parent;
  if (isSeq(node)) {
    const item = node.items[Number(part)];
    return isNode(item) ? { at: item, value: item } : undefined;
  }
  if (!isMap(node)) return undefined;
  const pairs = pairsOf(node);
  const pair = pairs.get(String(part));
  if (pair) return { at: pair.key as Node, value: pair.value };
  const merged = pairs.get('<<')?.value;
  for (const map of isSeq(merged) ? merged.items : [merged]) {
    const child = childOf(targets, map, part);
    if (child) return child;
  }
  return undefined;
}

const indexes = new WeakMap<YAMLMap, Map<unknown, Pair>>();

/** Indexed, as a map may have thousands of workers. */
function pairsOf(map: YAMLMap): Map<unknown, Pair> {
  const pairs = indexes.get(map) ?? new Map(map.items.map((pair) => [isScalar(pair.key) && pair.key.source, pair]));
  indexes.set(map, pairs);
  return pairs;
}
