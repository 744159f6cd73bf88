import { constants } from 'node:os';
import { readProc } from './procfs.ts';

/** What a process does with each signal, as of now. One that it blocks counts as caught, as it may be waiting for it. */
export function dispositionOf(pid: number): (signal: NodeJS.Signals) => 'caught' | 'ignored' | 'default' {
  const status = readProc(`${pid}/status`) ?? '';
  return (signal) => {
    const isIn = (mask: string): boolean => {
      const bits = new RegExp(`^${mask}:\\s(\\w+)`, 'm').exec(status)?.[1] ?? '0';
      return ((BigInt(`0x${bits}`) >> BigInt(constants.signals[signal] - 1)) & 1n) === 1n;
    };
    return isIn('SigCgt') || isIn('SigBlk') ? 'caught' : isIn('SigIgn') ? 'ignored' : 'default';
  };
}
