export { failed, retry } from '../queue/commands/failed.ts';
export { Namespaces } from '../queue/commands/namespaces.ts';
export { purge } from '../queue/commands/purge.ts';
export { result, send } from '../queue/commands/send.ts';
export { stats } from '../queue/commands/stats.ts';
