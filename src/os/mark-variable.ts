// Apart from mark.ts, which loads the native module, for the commands that only start a supervisor.

/** Carries a run's mark where the limit cannot: under gVisor, on a 32-bit kernel, and through `su`. */
export const MARK_VARIABLE = 'TSUP_ERVISOR_RUN';
/** Its value in a background supervisor, which is no part of the run that started it. */
export const NO_RUN = 'none';
