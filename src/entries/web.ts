export { runWeb } from '../cli/web.ts';
