export { Consumer } from '../queue/consumer/consumer.ts';
export { FunctionRunner } from '../queue/handlers/function-runner.ts';
export { Locks } from '../queue/lock.ts';
export { startRenewalThread } from '../queue/renewal/thread.ts';
export { readState, Sender } from '../queue/store/send.ts';
export { Store } from '../queue/store/store.ts';
