/** Background work that a supervisor finishes before it exits, such as an alert on its way. Each must end by itself. */
export class Errands {
  private readonly open = new Set<Promise<unknown>>();

  constructor(private readonly onDone: () => void) {}

  get areDone(): boolean {
    return this.open.size === 0;
  }

  add(work: Promise<unknown>): void {
    const tracked: Promise<unknown> = work.finally(() => {
      this.open.delete(tracked);
      this.onDone();
    });
    this.open.add(tracked);
  }

  async finish(): Promise<void> {
    while (!this.areDone) await Promise.allSettled(this.open);
  }
}
