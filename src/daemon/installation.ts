import { delimiter, dirname, join } from 'node:path';
import { type Invocation, invocationOf } from '../config/invocation.ts';
import { isFile, statOf } from '../config/runnable.ts';
import type { Definition } from '../core/definition.ts';
import type { Environment } from '../core/spec.ts';

/** Where Node and this package are at the moment. None of it is stored, as an upgrade moves both. */
export class Installation {
  private latestDir = __dirname;
  private readonly repaired = new WeakMap<Environment, Environment>();

  /** Of the package that last gave a `reload`, since a deploy may delete the one that the supervisor came from. */
  get programDir(): string {
    return statOf(this.latestDir) ? this.latestDir : __dirname;
  }

  moveTo(programDir: string): void {
    this.latestDir = programDir;
  }

  /** `invocationOf`, with a PATH that leads to a Node. */
  invocation(definition: Definition, index: number, alsoNamed?: readonly string[]): Invocation {
    return invocationOf({ ...definition, inherited: this.withNode(definition.inherited) }, index, alsoNamed);
  }

  /** A stored PATH may lead to a Node that has since been deleted, as nvm's do. Ours then stands in for it. */
  private withNode(env: Environment): Environment {
    let repaired = this.repaired.get(env);
    if (repaired) return repaired;
    const folders = env.PATH?.split(delimiter) ?? [];
    const hasLostNode =
      folders.some((folder) => !statOf(folder)) && !folders.some((folder) => isFile(join(folder, 'node')));
    repaired = hasLostNode ? { ...env, PATH: [...folders, dirname(process.execPath)].join(delimiter) } : env;
    this.repaired.set(env, repaired);
    return repaired;
  }
}
