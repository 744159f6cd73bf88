import { A_RATE, FINAL_STATES, parseRate } from '../core/queue-spec.ts';
import {
  count,
  delay,
  described,
  duration,
  durationLimit,
  either,
  flag,
  isMapping,
  mapping,
  oneOf,
  oneOrMore,
  scalar,
  text,
  word,
} from './values.ts';

/** The keys under a worker's `queue:`. */
export const queueKeys = {
  name: described('One queue, or a list in order of priority.', oneOrMore(text)),
  list: described('Instead of name: a plain Redis list that producers RPUSH to.', text),
  handler: described(
    'Default: module for a JavaScript or TypeScript script, else process.',
    oneOf(['module', 'process', 'lines']),
  ),
  concurrency: described('Messages at once in each instance. Default: 1.', count(1, 10_000)),
  serial: described('One message at a time, in order, across all hosts.', flag),
  max_attempts: described('Retries before the failed list. Default: 5.', count(0)),
  retry_delay: described(
    'A duration is multiplied by the number of attempts; {min, max} doubles, with jitter. Default: 5s.',
    either(isMapping, mapping({ min: duration, max: duration }), delay),
  ),
  rate: described(
    'The most messages that start in a period, across all hosts, such as 100/1m.',
    scalar(A_RATE, parseRate),
  ),
  max_wait: described('The worker is failing while a message has waited longer.', durationLimit),
  free_unique: described(
    "Free a message's unique key as soon as it is done, failed, or either.",
    oneOrMore(oneOf(FINAL_STATES)),
  ),
  timeout: described('For one message.', durationLimit),
  prefix: described('Put before every Redis key.', word),
  keys: described('legacy: the key names of workerman/redis-queue before 1.0.5.', oneOf(['current', 'legacy'])),
  result: described('What a process handler writes to stdout. Default: json.', oneOf(['json', 'text'])),
  result_ttl: described('How long a result is kept. Default: 24h.', duration),
};
