import { count, delay, described, duration, durationLimit, flag, oneOf, oneOrMore, text, word } from './values.ts';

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
  retry_delay: described('Multiplied by the number of attempts. Default: 5s.', delay),
  timeout: described('For one message.', durationLimit),
  prefix: described('Put before every Redis key.', word),
  keys: described('legacy: the key names of workerman/redis-queue before 1.0.5.', oneOf(['current', 'legacy'])),
  result: described('What a process handler writes to stdout. Default: json.', oneOf(['json', 'text'])),
  result_ttl: described('How long a result is kept. Default: 24h.', duration),
};
