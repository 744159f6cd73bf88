export { cancel } from '../queue/commands/cancel.ts';
export { failed, retry } from '../queue/commands/failed.ts';
export { free } from '../queue/commands/free.ts';
export { Namespaces } from '../queue/commands/namespaces.ts';
export { pause, resume } from '../queue/commands/pause.ts';
export { peek } from '../queue/commands/peek.ts';
export { purge } from '../queue/commands/purge.ts';
export { result, send } from '../queue/commands/send.ts';
export { stats } from '../queue/commands/stats.ts';
