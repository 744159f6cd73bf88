export { Watchers } from '../daemon/watch/watchers.ts';
