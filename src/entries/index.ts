export type { CancelOutcome, QueueStats } from '../core/queue-state.ts';
export { Queue } from '../library/queue.ts';
export type {
  MessageState,
  MessageToSend,
  PeekedMessage,
  QueueOptions,
  SendDefaults,
  SendOptions,
  SubscribeOptions,
} from '../library/queue-options.ts';
export { type LoopOptions, runLoop } from '../library/run-loop.ts';
export { LockHeld, LockLost, type LockOptions, withLock } from '../library/with-lock.ts';
export type { Handler, Message } from '../queue/handler.ts';
export { Discard, NotYet } from '../queue/handler.ts';
