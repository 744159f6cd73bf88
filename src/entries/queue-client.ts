export { Consumer } from '../queue/consumer/consumer.ts';
export { FunctionRunner } from '../queue/handlers/function-runner.ts';
export { acquireLock, releaseLock, renewLock } from '../queue/lock.ts';
export { Connection } from '../queue/redis/connection.ts';
export { startRenewalThread } from '../queue/renewal/thread.ts';
export { readState, sendMessage } from '../queue/store/send.ts';
export { Store } from '../queue/store/store.ts';
