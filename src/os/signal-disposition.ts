import { constants } from 'node:os';
import { readProc } from './procfs.ts';

export const SIGNAL_NUMBERS: Readonly<Record<string, number>> = constants.signals;

/** What a process does with each signal, as of now. One that it blocks counts as caught, as it may be waiting for it. */
export function dispositionOf(pid: number): (signal: string) => 'caught' | 'ignored' | 'default' {
  const status = readProc(`${pid}/status`) ?? '';
  return (signal) => {
    const isIn = (mask: string): boolean => isInMask(status, mask, signal);
    return isIn('SigCgt') || isIn('SigBlk') ? 'caught' : isIn('SigIgn') ? 'ignored' : 'default';
  };
}

export function isPending(pid: number, signal: string): boolean {
  return isInMask(readProc(`${pid}/status`) ?? '', 'ShdPnd', signal);
}

function isInMask(status: string, mask: string, signal: string): boolean {
  const bits = new RegExp(`^${mask}:\\s(\\w+)`, 'm').exec(status)?.[1] ?? '0';
  return (BigInt(`0x${bits}`) & (1n << BigInt((SIGNAL_NUMBERS[signal] ?? 0) - 1))) !== 0n;
}
