import type { Backlog } from '../core/scaling.ts';
import { Connection } from './redis/connection.ts';

/** Celery keeps a task with a priority in a list whose name ends in one of these. */
const CELERY_PRIORITIES = [3, 6, 9].map((step) => `\x06\x16${step}`);

/** Counts the jobs in lists that another program consumes. It uses only commands that read, so a replica will do. */
export class ForeignLists {
  /** By list, as on a Cluster each may be on another node. */
  readonly #connections = new Map<string, Connection>();

  constructor(private readonly url: string) {}

  async count(lists: readonly string[]): Promise<Backlog> {
    const counts = await Promise.all(lists.map((list) => this.#countOne(list)));
    const sum = (key: keyof Backlog): number => counts.reduce((total, count) => total + count[key], 0);
    return { waiting: sum('waiting'), running: sum('running') };
  }

  close(): void {
    for (const connection of this.#connections.values()) connection.close();
  }

  /**
   * Laravel keeps delayed and taken jobs beside the list, each with the second at which it is due. Only a worker moves
   * them back, so without counting them a worker that has scaled to nothing would never run them.
   */
  #countOne(list: string): Promise<Backlog> {
    const connection = this.#connections.get(list) ?? new Connection(this.url, list, 0);
    this.#connections.set(list, connection);
    const now = Math.floor(Date.now() / 1000);
    return connection.call(async (client) => {
      const between = (suffix: string, from: string | number, to: string | number): Promise<number> =>
        client.zcount(`${list}:${suffix}`, from, to).catch((error) => (isOtherType(error) ? 0 : Promise.reject(error)));
      const length = client.llen(list).catch((error) => {
        if (isOtherType(error)) error.message = `${list} is not a list; count it with "command"`;
        throw error;
      });
      const prioritized = CELERY_PRIORITIES.map((suffix) => client.llen(list + suffix));
      const [listed, due, abandoned, running, ...more] = await Promise.all([
        length,
        between('delayed', '-inf', now),
        between('reserved', '-inf', now),
        between('reserved', `(${now}`, '+inf'),
        ...prioritized,
      ]);
      return { waiting: more.reduce((sum, count) => sum + count, listed + due + abandoned), running };
    });
  }
}

function isOtherType(error: Error): boolean {
  return error.message.startsWith('WRONGTYPE');
}
