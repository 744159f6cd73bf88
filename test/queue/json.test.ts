import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { parseRedisUrl } from '../../src/core/redis-url.ts';
import { editEnvelope } from '../../src/queue/envelope.ts';
import { parseAnswer } from '../../src/queue/handlers/answer.ts';
import { membersOf, oneLine, parseExact, stringifyExact } from '../../src/queue/json.ts';
import { printable } from '../../src/queue/printable.ts';

const SEEDED = { seed: 7, numRuns: 300 };
const awkward = fc.string({ unit: fc.constantFrom(...'"\\{}[]:, \n\x1b\x9b9é', '12345678901234567890', '"data"') });
const anyValue = fc.oneof(fc.jsonValue(), awkward, fc.dictionary(awkward, fc.array(awkward)));
const anyJson = fc.tuple(anyValue, fc.nat(4)).map(([value, indent]) => JSON.stringify(value, null, indent));

test('editing a message keeps the bytes of its data and of unknown fields', () => {
  const holds = fc.property(anyJson, anyJson, awkward, (data, extra, error) => {
    const edited = editEnvelope(`{ "data" : ${data} ,\n"x": ${extra}, "attempts": 1}`, { attempts: 2, error });
    assert.deepEqual(Object.fromEntries(membersOf(edited)), {
      x: extra,
      attempts: '2',
      error: JSON.stringify(error),
      data,
    });
    assert.equal(JSON.parse(edited).error, error);
  });
  fc.assert(holds, SEEDED);
});

test('large integers survive a round trip, and digits in strings are left alone', () => {
  const large = fc.oneof(fc.bigInt({ min: 2n ** 53n, max: 10n ** 30n }), fc.bigInt({ max: -(2n ** 53n) }));
  const holds = fc.property(large, awkward, fc.maxSafeInteger(), (big, text, safe) => {
    const value = { big, list: [text, safe, big, 0.1234567890123456] };
    assert.deepEqual(parseExact(stringifyExact(value)), value);
  });
  fc.assert(holds, SEEDED);
});

test('printable JSON has no control character and the same meaning', () => {
  const holds = fc.property(anyJson, (json) => {
    const shown = printable(oneLine(json));
    assert.doesNotMatch(shown, /\p{Cc}/u);
    assert.deepEqual(JSON.parse(shown), JSON.parse(json));
  });
  fc.assert(holds, SEEDED);
});

test('the answers of a lines handler', () => {
  const kinds = {
    '{"result":null}': 'done',
    '{"result":1,"error":null,"not_yet":false}': 'done',
    '{"result":null,"error":"x"}': 'error',
    '{"error":""}': 'error',
    '{"not_yet":true}': 'not_yet',
    '{"discard":"x"}': 'discard',
    '{"ref":"7"}': 'done',
    '{"Ref":"7","Result":null,"Error":"","NotYet":false,"Discard":""}': 'done',
    '{"ref":"7","result":null,"error":"","notYet":true,"discard":""}': 'not_yet',
    '{"ref":"7","result":null,"error":"x","discard":""}': 'error',
    '{"ref":7,"result":[],"error":[],"not_yet":0}': 'done',
    '{"ref":"7","result":null,"error":{}}': 'error',
    '{"ref": "7", "result": NaN}': 'done',
    '\xef\xbb\xbf{"result":1}\r': 'done',
    '{"ref":"7","status":"failed"}': undefined,
    '{}': undefined,
    '"ok"': undefined,
    null: undefined,
    ok: undefined,
  };
  for (const [line, kind] of Object.entries(kinds)) assert.equal(parseAnswer(line).answer?.kind, kind, line);
  assert.equal(parseAnswer('{"Ref":7.0,"Result":"\xc3\xa9"}').answer.resultJson(), '"é"');
  assert.equal(parseAnswer('{"error":"Jos\xe9"}').answer.error, 'Jos\\xe9');
  assert.throws(parseAnswer('{"result":"Jos\xe9"}').answer.resultJson, /not UTF-8/);
  assert.throws(parseAnswer('{"result":[Infinity]}').answer.resultJson, /NaN or Infinity/);
});

test('every number comes back as the same number, and what JSON would change is refused', () => {
  const holds = fc.property(fc.double({ noNaN: true, noDefaultInfinity: true }), (number) => {
    assert.deepEqual(parseExact(stringifyExact([number, 2 ** 53, 1e20])), [number, 2 ** 53, 1e20]);
  });
  fc.assert(holds, SEEDED);
  for (const value of [Number.NaN, { a: -1 / 0 }, [new Map()], new Set()]) {
    assert.throws(() => stringifyExact(value), /JSON cannot hold/);
  }
});

test('Redis URLs', () => {
  assert.deepEqual(parseRedisUrl('rediss://app:p%2F@ss@[::1]:7000/2?ca=/ca.pem&addr=b'), {
    addresses: [
      { host: '::1', port: 7000 },
      { host: 'b', port: 6379 },
    ],
    username: 'app',
    password: 'p/@ss',
    db: 2,
    tls: { ca: '/ca.pem' },
    sentinel: null,
  });
  assert.deepEqual(parseRedisUrl('rediss+sentinel://:a@s1/my%20master/2?addr=s2:1&sentinel_password=b+c'), {
    addresses: [
      { host: 's1', port: 26379 },
      { host: 's2', port: 1 },
    ],
    username: '',
    password: 'a',
    db: 2,
    tls: {},
    sentinel: { name: 'my master', username: '', password: 'b+c' },
  });
  for (const url of [
    'localhost',
    'redis://',
    'redis://h:0',
    'redis://h/x',
    'redis://h?tls=1',
    'unix://a/b',
    'redis+sentinel://h',
    'redis://h?sentinel_password=a',
    undefined,
  ]) {
    assert.throws(() => parseRedisUrl(url), /The Redis URL is not valid/);
  }
});
