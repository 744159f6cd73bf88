import { Client } from '../../client/client.ts';
import { EXIT, Failure, messageOf } from '../../core/failure.ts';
import type { Location } from '../../store/location.ts';
import { warn } from '../print.ts';
import { Controls } from './controls.ts';
import { Feed } from './feed.ts';
import { renderFrame } from './frame.ts';
import { OutputPane } from './output-pane.ts';
import { Terminal } from './terminal.ts';

/** Shorter than the status interval, so that new log lines show promptly. */
const FRAME_MS = 250;

export async function showTop(location: Location): Promise<never> {
  if (!process.stdin.isTTY || !process.stdout.isTTY || process.env.TERM === 'dumb')
    throw new Failure('top needs a terminal. Elsewhere, use "tsup-ervisor status" or "status --json".', EXIT.usage);
  const client = new Client(location);
  const feed = await Feed.open(client);
  const output = new OutputPane();
  const controls = new Controls(client, feed.selection, () => feed.source.hurry());

  let isDue = false;
  // A burst of keys is drawn once.
  const drawSoon = (): void => {
    if (!isDue) setImmediate(draw);
    isDue = true;
  };
  const draw = (): void => {
    isDue = false;
    try {
      terminal.draw(renderFrame(feed, controls, output, terminal.size));
    } catch (error) {
      // After the terminal is restored, or the message would vanish with the screen.
      process.on('exit', () => warn(messageOf(error))).exit(EXIT.failed);
    }
  };
  const terminal = new Terminal({
    onKey(key) {
      controls.press(key);
      drawSoon();
    },
    onNeedsDrawing: drawSoon,
  });
  setInterval(drawSoon, FRAME_MS);
  return feed.run(drawSoon);
}
