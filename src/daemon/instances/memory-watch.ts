import type { RunFact } from '../../core/fleet/events.ts';
import { addSample, newTrace, type Trend, trendOf } from '../../core/memory-trend.ts';
import type { Spec } from '../../core/spec.ts';
import { formatSize } from '../../core/units.ts';
import { combinedBytes } from '../../os/memory.ts';
import type { Tree } from '../processes/tree.ts';

/** Holds one run to its memory limits. */
export class MemoryWatch {
  /** The last measurement, by this or by `status`. */
  bytes: number | null = null;
  private readonly trace = newTrace();
  private limit = Number.POSITIVE_INFINITY;
  private hardLimit = Number.POSITIVE_INFINITY;
  /** The last sample, if it was within the limits, and how often it has come again since it entered the trace. */
  private steadyBytes = 0;
  private repeats = 0;

  constructor(
    private readonly tree: Tree,
    private readonly report: (fact: RunFact) => void,
  ) {}

  get trend(): Trend | null {
    this.traceRepeats();
    return trendOf(this.trace);
  }

  follow({ memoryLimitBytes, memoryKillBytes }: Spec): void {
    this.traceRepeats();
    this.hardLimit = memoryKillBytes ?? Number.POSITIVE_INFINITY;
    this.limit = memoryLimitBytes ?? this.hardLimit;
    this.steadyBytes = 0;
  }

  /** This is all that an idle supervisor does, so a size that has not changed is only counted. */
  sample(): void {
    const upperBound = this.tree.sampleResident();
    if (upperBound === 0) return;
    if (upperBound === this.steadyBytes) this.repeats += 1;
    else this.judge(upperBound);
  }

  private judge(upperBound: number): void {
    const mayBeOver = upperBound > this.limit;
    const bytes = mayBeOver ? combinedBytes(this.tree.residentSizes()) : upperBound;
    if (bytes === 0) return;
    this.traceRepeats();
    addSample(this.trace, bytes);
    this.bytes = bytes;
    this.steadyBytes = mayBeOver ? 0 : bytes;
    if (bytes <= this.limit) return;
    const kill = bytes > this.hardLimit;
    const detail = `${formatSize(bytes)}, over the limit of ${formatSize(kill ? this.hardLimit : this.limit)}`;
    this.report({ type: 'fault', cause: 'memory_limit', detail, kill });
  }

  private traceRepeats(): void {
    if (this.repeats > 0) addSample(this.trace, this.steadyBytes, this.repeats);
    this.repeats = 0;
  }
}
