import type { Mark } from './api.ts';

const MOST_MARKS = 100;
/** The lines of one deploy are written together. */
const SAME_DEPLOY_MS = 1000;

/** Deploys and skipped runs, which only the supervisor's own log has, by worker or job. */
export class Marks {
  private readonly byName = new Map<string, readonly Mark[]>();
  private deploy = { at: 0, names: [] as string[] };

  /** Newest first. */
  of(name: string): readonly Mark[] {
    return this.byName.get(name) ?? [];
  }

  take(at: number, line: string): void {
    const [, skipper, cause = ''] = /^(\S+) ((?:skipped a run|missed its run).*)/.exec(line) ?? [];
    if (skipper) this.add(skipper, { at, kind: 'skip', text: cause });
    const [, deployed, change = ''] = /^reload: (\S+) ((?:added|changed|retried).*)/.exec(line) ?? [];
    if (deployed) {
      if (at - this.deploy.at > SAME_DEPLOY_MS) this.deploy = { at, names: [] };
      this.deploy.names.push(deployed);
      this.add(deployed, { at, kind: 'deploy', text: change });
    }
    if (line.startsWith('the deploy has failed'))
      for (const name of this.deploy.names.splice(0)) this.add(name, { at, kind: 'rollback', text: line });
  }

  private add(name: string, mark: Mark): void {
    // A copy, since a slice of a line would keep its whole block of the log in memory.
    this.byName.set(name, [structuredClone(mark), ...this.of(name).slice(0, MOST_MARKS - 1)]);
  }
}
