import { dirname } from 'node:path';
import * as v from 'valibot';
import { messageOf } from '../core/failure.ts';
import { hideValues, secretsIn } from '../core/secrets.ts';
import type { Account, Environment } from '../core/spec.ts';
import { Budget, type Size, sizeOf } from './budget.ts';
import { parseYaml, type YamlDocument } from './document.ts';
import { parseEnvFile } from './env-file.ts';
import { expand, type Lookup } from './expand.ts';
import { configFailure, MOST_PROBLEMS, type Path, type Problem, type Report } from './problems.ts';
import { absolutePath } from './scope.ts';
import { digest, readSource } from './source.ts';
import { mappingOf } from './values.ts';

const MOST_ENV_FILES = 20;

/** The variables of one or more env files, each laid over those before it. */
interface FileVariables {
  readonly env: Environment;
  readonly substitutedBytes: number;
}

/** One reading of a config and its env files. It collects problems, so that all are reported at once. */
export class Reader {
  readonly problems: Problem[] = [];
  readonly sources: Record<string, string> = {};
  readonly document: YamlDocument;
  readonly folder: string;
  private readonly budget: Budget;
  private readonly envTexts = new Map<string, { text: string; size: Size; error?: string }>();
  /** By the user and the list of files. */
  private readonly fileVariables = new Map<string, FileVariables>();
  private readonly faultyPaths = new Set<string>();
  private readonly reported = new Set<string>();
  private secrets = new Set<string>();
  /** What no message may repeat. */
  private readonly hidden = new Set<string>();
  private readonly started: Environment;
  /** What `${VAR}` falls back on after the env files. */
  private env: Environment;
  private userName = '';

  constructor(
    readonly file: string,
    env: Environment,
    text?: string,
  ) {
    this.folder = dirname(file);
    this.started = { ...env, PWD: this.folder };
    this.env = this.started;
    this.budget = new Budget(file);
    this.document = parseYaml(this.read(file, text), file, this.budget);
    this.countInherited(this.document.data);
  }

  /** From here on, `${HOME}` and `${USER}` are what a process of this user has. */
  readAs(user: Account | undefined): void {
    this.userName = user?.name ?? '';
    this.env = user ? { ...this.started, HOME: user.home, USER: user.name, LOGNAME: user.name } : this.started;
  }

  hide(message: string): string {
    return hideValues(message, [...this.hidden]);
  }

  /** A problem at a path in the file. What a worker or job only inherits is blamed on `defaults`. */
  problemAt(path: Path, message: string): Problem {
    const inherited = ['defaults', ...path.slice(2)];
    const isInherited = path.length > 2 && !this.document.find(path).exact && this.document.find(inherited).exact;
    const blamed = isInherited && path[0] !== 'on_event' ? inherited : path;
    const where = blamed.length > 0 ? `${blamed.join('.')}: ` : '';
    return { file: this.file, line: this.document.find(blamed).line, message: `${where}${this.hide(message)}` };
  }

  /** Only the first problem at each path counts: an unset variable also fails as a size. */
  reporter(base: Path): Report {
    return (path, message) => {
      const key = JSON.stringify([...base, ...path]);
      if (!this.faultyPaths.has(key)) this.add(this.problemAt([...base, ...path], message));
      this.faultyPaths.add(key);
    };
  }

  /** Expands variables, then validates. Undefined if there was a problem. */
  parse<Output>(
    schema: v.GenericSchema<unknown, Output>,
    raw: unknown,
    variables: Environment,
    report: Report,
  ): Output | undefined {
    const result = v.safeParse(schema, expand(raw, this.lookup(variables), report));
    for (const issue of result.issues ?? [])
      report(issue.path?.map(({ key }) => key as string | number) ?? [], issue.message);
    return result.success ? result.output : undefined;
  }

  /** A value with its variables filled in. `parse` reports what is wrong with it. */
  peek(raw: unknown, variables: Environment): unknown {
    return expand(raw, this.lookup(variables), () => {});
  }

  /** The variables of an `env_file` key. Its type is left to the schema. */
  readEnvFiles(raw: unknown, variables: Environment, report: Report): Environment {
    let all: FileVariables = { env: {}, substitutedBytes: 0 };
    let list = `${this.userName}\0`;
    for (const file of this.envPaths(raw, variables, report)) {
      const { text, error } = this.envText(file);
      if (error !== undefined) report(['env_file'], error);
      list += `${file}\0`;
      all = this.fileVariables.get(list) ?? this.addEnvFile(all, file, text);
      this.fileVariables.set(list, all);
    }
    this.budget.spend({ values: 0, bytes: all.substitutedBytes }, 'its variables');
    return all.env;
  }

  /** What `${VAR}` has brought in since the last call, from an env file or a variable that is named like a secret. */
  takeSecrets(): string[] {
    const taken = [...this.secrets];
    this.secrets = new Set();
    return taken;
  }

  /** Counts what each worker and job takes from `defaults` and env files, before any of it is copied. */
  private countInherited(data: unknown): void {
    const { defaults, workers, jobs } = mappingOf(data);
    const defaultsSize = sizeOf(defaults);
    for (const [name, own] of [...Object.entries(mappingOf(workers)), ...Object.entries(mappingOf(jobs))]) {
      const files = this.envPaths(
        mappingOf(own).env_file || mappingOf(defaults).env_file,
        { WORKER_NAME: name },
        () => {},
      );
      for (const size of [defaultsSize, ...files.map((file) => this.envText(file).size)])
        this.budget.spend(size, 'the defaults and env files of each worker and job');
    }
  }

  private envPaths(raw: unknown, variables: Environment, report: Report): string[] {
    const paths = [expand(raw, this.lookup(variables), report, ['env_file'])].flat();
    if (paths.length > MOST_ENV_FILES)
      report(['env_file'], `${paths.length} files is over the limit of ${MOST_ENV_FILES}`);
    return paths
      .slice(0, MOST_ENV_FILES)
      .flatMap((path) => (typeof path === 'string' && path !== '' ? absolutePath(this.folder, path) : []));
  }

  private envText(file: string): { text: string; size: Size; error?: string } {
    let known = this.envTexts.get(file);
    try {
      if (known) return known;
      const text = this.read(file);
      known = { text, size: { values: text.match(/^[^#\n].*/gm)?.length ?? 0, bytes: text.length } };
    } catch (error) {
      known = { text: '', size: { values: 0, bytes: 0 }, error: messageOf(error) };
    }
    this.envTexts.set(file, known);
    return known;
  }

  private addEnvFile(earlier: FileVariables, file: string, text: string): FileVariables {
    const { env, problems, substitutedBytes } = parseEnvFile(text, file, { ...this.env, ...earlier.env });
    for (const problem of problems) this.add(problem);
    return { env: { ...earlier.env, ...env }, substitutedBytes: earlier.substitutedBytes + substitutedBytes };
  }

  private lookup(variables: Environment): Lookup {
    return (name, fallback) => {
      const value = [variables, this.env].find((set) => Object.hasOwn(set, name))?.[name];
      this.budget.spend({ values: 1, bytes: value?.length ?? 0 }, 'its variables');
      if (!value && fallback) for (const secret of secretsIn({ [name]: fallback })) this.secrets.add(secret);
      if (value === undefined) return undefined;
      const isFromFile = name in variables && !/^(WORKER_NAME|WORKER_INSTANCE|LISTEN_FD|PORT)$/.test(name);
      const named = secretsIn({ [name]: value });
      for (const secret of named) this.hidden.add(secret);
      for (const secret of isFromFile ? [value] : named) this.secrets.add(secret);
      return value;
    };
  }

  /** A mistake in `defaults` comes up for every worker, and counts once. */
  private add(problem: Problem): void {
    const key = JSON.stringify(problem);
    if (!this.reported.has(key)) this.problems.push(problem);
    this.reported.add(key);
    if (this.problems.length >= MOST_PROBLEMS) throw configFailure(this.problems);
  }

  private read(file: string, text = readSource(file)): string {
    this.sources[file] = digest(text);
    return text;
  }
}
